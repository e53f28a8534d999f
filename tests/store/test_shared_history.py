from decimal import Decimal

import pytest

from tests.harness.gateway import User, eventually


@pytest.mark.slow
def test_nodes_share_history_captures_totals_and_webhook_messages(cluster, provider):
    one, other = cluster
    one.configure('[webhooks.billing]\nurl = "$URL"\nsecret = "s"')
    ann = one.user({"window": "total", "requests": 2}, {"window": "total", "usd": 9}, capture=True)
    there = User(other, ann.name, {"key": ann.key, "id": ann.key_id})
    eventually(lambda: there.request("GET", "/v1/me").is_success)

    first = ann.chat("Hi\0", headers={"x-tallygate-trace": "task"}).headers["x-request-id"]
    there.chat(headers={"x-tallygate-trace": "task"})
    assert [user.chat().status_code for user in (ann, there)] == [429, 429]
    for node in cluster:
        node.get("/overview")  # it writes what it has

    assert len(other.get("/requests", q=ann.name.upper(), status="refused")["data"]) == 2
    assert other.get(f"/requests/{first}")["capture"]["body"]["messages"][0]["content"] == "Hi\0"
    assert len(other.get("/requests", user=ann.name, captured=True)["data"]) == 4
    assert [task["steps"] for task in one.get("/traces", user=ann.name)["data"]] == [2]
    overview = one.get("/overview")
    assert Decimal(overview["totals"]["cost_usd"]) == ann.spent()
    assert (overview["totals"]["requests"], overview["near_limits"][0]["share"]) == (4, 1)
    eventually(lambda: len(one.get("/deliveries", status="delivered")["data"]) == 2)
    told = [seen.body["type"] for seen in provider.seen if "webhook-id" in seen.headers]
    assert sorted(told) == ["limit.blocked", "limit.near"]
    assert one.change("DELETE", f"/users/{ann.name}/captures") == {"erased": 4}
