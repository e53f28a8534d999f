import csv
import io

import pytest

from tests.harness.provider import answer, status, usage


def test_cached_and_reasoning_tokens_have_their_own_prices(gate, user, provider):
    price = {"input": 0.3, "cached_input": 0.006, "output": 1.2, "reasoning": 2.5}
    gate.change("PATCH", "/models/flagship", {"price": price})
    details = {
        "prompt_tokens_details": {"cached_tokens": 9_001},
        "completion_tokens_details": {"reasoning_tokens": 30},
    }
    provider.next(answer(counts=usage(10_000, 47, **details)))

    user.chat(model="flagship")

    [row] = user.rows()
    assert row["cost_usd"] == "0.000449106"  # 999 × 0.3 + 9,001 × 0.006 + 17 × 1.2 + 30 × 2.5
    assert (row["input_tokens"], row["cached_tokens"]) == (10_000, 9_001)
    assert (row["output_tokens"], row["reasoning_tokens"]) == (47, 30)


def test_rows_can_be_followed_by_id_and_cut_by_time(gate, user):
    ids = [user.chat().headers["x-request-id"] for _ in range(4)]
    rows = user.rows()

    def found(**query):
        return [row["request_id"] for row in gate.get("/usage", user=user.name, **query)["data"]]

    assert found() == ids
    assert found(after=rows[1]["id"]) == found(since=rows[2]["created_at"]) == ids[2:]
    assert found(until=rows[2]["created_at"]) == found(limit=2) == ids[:2]
    assert found(request_id=ids[3], since="2020-02-29") == ids[3:]


def test_the_summary_adds_up_by_any_of_user_model_and_day(gate, user):
    for model in ("light", "flagship", "light"):
        user.chat(model=model)

    sums = gate.get("/usage/summary", user=user.name, by="model,day")["data"]

    day = user.rows()[0]["created_at"][:10]
    assert [(s["model"], s["day"], s["requests"], s["cost_usd"]) for s in sums] == [
        ("flagship", day, 1, "0.0006"),
        ("light", day, 2, "0.00004"),
    ]
    assert gate.get("/usage/summary", user=user.name)["data"][0]["cost_usd"] == "0.00064"


def test_an_export_keeps_a_users_text_as_text(gate, user):
    user.chat(headers={"x-tallygate-trace": '=1+1, "é"'.encode()})

    response = gate.admin("GET", "/usage", user=user.name, format="csv")

    assert response.headers["x-request-id"].startswith("req_")
    assert response.content.startswith(b"\xef\xbb\xbf")
    [row] = csv.DictReader(io.StringIO(response.content.decode("utf-8-sig")))
    assert (row["trace_id"], row["cost_usd"]) == ('\'=1+1, "é"', "0.00002")


@pytest.mark.parametrize("query", [{"since": "soon"}, {"by": "mood"}, {"usr": "a"}, {"after": -1}])
def test_a_bad_query_names_its_parameter(gate, query):
    response = gate.admin("GET", "/usage/summary", **query)
    assert (response.status_code, [response.json()["error"]["param"]]) == (400, list(query))


def test_each_request_has_one_log_line_with_its_ids_and_no_text(gate, user, provider):
    line = gate.logged(user.chat("A private matter", headers={"x-tallygate-trace": "task-7"}))

    assert (line["trace_id"], line["user"], line["status"]) == ("task-7", user.name, "ok")
    refusal = {"type": "invalid_request_error", "message": "Bad input: A private matter"}
    provider.always(status(200, {"error": refusal}))
    gate.logged(user.chat("A private matter", "light"))
    assert "private matter" not in gate.log
    assert gate.logged(user.chat(model="nope"))["error"] == "model_not_found"
