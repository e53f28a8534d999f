import time
from decimal import Decimal

import pytest

from tests.harness.gateway import MODELS
from tests.harness.provider import status


def test_the_overview_agrees_with_the_ledger_at_every_scale(start, provider):
    gate = start(f'timezone = "Asia/Kolkata"\nretries = 0\n{MODELS}')
    ann = gate.user({"window": "total", "requests": 2, "then": "downgrade"}, markup=2)
    ann.chat()
    ann.chat(model="flagship")
    ann.chat(model="flagship")
    ann.chat(model="unknown")
    provider.next(status(500))
    ann.chat(model="light")
    gate.http.post("/v1/chat/completions", json={})

    for span, step in ((600, 60), (86_400, 3_600), (30 * 86_400, 86_400)):
        seen = gate.get("/overview", since=int(time.time()) - span)
        totals, series = seen["totals"], seen["series"]
        assert (seen["bucket_seconds"], len(series) - span // step) in ((step, 1), (step, 2))
        assert [totals[n] for n in ("requests", "errors", "refused", "downgrades")] == [5, 1, 1, 1]
        assert Decimal(totals["cost_usd"]) == ann.spent()
        assert sum(Decimal(b["by_plan"].get(ann.name, 0)) for b in series) == ann.spent()
        assert sum(Decimal(b["by_model"].get("light", 0)) for b in series) == Decimal("0.00008")
    assert series[0]["start"].endswith("T18:30:00.000000Z")
    assert [model["name"] for model in seen["models"]] == ["flagship", "light"]
    assert seen["errors"] == {"model_not_found": 1, "upstream_error": 1}
    # Only the first was routed, and the flagship would have charged $0.0006 for it.
    assert (seen["savings"]["usd"], seen["savings"]["baseline_usd"]) == ("0.00058", "0.0006")
    slowest = max(r["duration_ms"] for r in gate.get("/requests", status="ok")["data"])
    assert seen["latency"]["duration_ms"]["p99"] == pytest.approx(slowest, rel=0.06)
    [near] = seen["near_limits"]
    assert (near["user"], near["spent"], near["share"]) == (ann.name, 3, 1.5)


def test_a_provider_that_keeps_failing_is_shown_with_its_breaker_open(gate, user, provider):
    provider.always(status(500))
    user.chat()
    user.chat()
    [state] = gate.get("/overview")["providers"]
    assert (state["breaker"], state["keys"], state["running"]) == ("open", 1, 0)


@pytest.mark.parametrize(
    "span", [{"since": "0"}, {"since": "9999-01-01"}, {"until": "0"}, {"until": "9999-01-01"}]
)
def test_any_span_has_a_bounded_number_of_buckets(gate, span):
    assert 1 <= len(gate.get("/overview", **span)["series"]) <= 402


def test_a_users_own_server_cannot_add_error_codes(start, provider):
    gate = start('own_key_networks = ["127.0.0.1/32"]')
    user = gate.user(own_base_urls=True)
    account = {"api_key": "own", "base_url": provider.url, "models": {"mine": {"tier": "light"}}}
    user.request("PUT", "/v1/me/providers/mine", account).raise_for_status()
    for code in ("one", "two"):
        provider.next(status(400, {"error": {"message": "No.", "code": code}}))
        assert user.chat(model="mine").json()["error"]["code"] == code
    assert gate.get("/overview")["errors"] == {"invalid_request": 2}
