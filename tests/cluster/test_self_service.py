"""Users' own keys and reports, and exchange rates, on Postgres and across nodes."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from gateway.accounts.own_keys import MAX_LIVE
from tests.cluster.test_nodes import at
from tests.harness.gateway import User

pytestmark = pytest.mark.slow


def test_two_nodes_keep_one_bound_on_keys_and_one_revocation(cluster, provider):
    first, second = cluster
    here = first.user(self_service=True)
    callers = [here, at(second, here)] * (MAX_LIVE // 2 + 3)

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(lambda each: each.request("POST", "/v1/me/keys"), callers))

    assert Counter(each.status_code for each in answers) == {200: MAX_LIVE - 1, 409: 7}
    made = User(second, here.name, answers[0].json())
    assert made.chat().status_code == 200
    here.request("DELETE", f"/v1/me/keys/{made.key_id}").raise_for_status()
    assert made.chat().status_code == 401


def test_a_statement_in_yuan_has_each_call_at_the_rate_of_its_time(cluster, provider):
    first, second = cluster
    first.change("PUT", "/exchange-rates/CNY", {"rate": 7})
    user = at(second, first.user(currency="CNY"))
    user.chat(model="light")
    first.change("PUT", "/exchange-rates/CNY", {"rate": 8})
    user.chat(model="light")

    [statement] = user.request("GET", "/v1/me/statements").json()["data"]
    assert (statement["currency"], statement["amount"]) == ("CNY", "0.0003")
    assert user.request("GET", "/v1/me/usage?by=tag,key").json()["total"]["cost_usd"] == "0.00004"
    assert second.metric("tallygate_exchange_rate", currency="CNY") == 8
    assert second.metric("tallygate_database_up") == 1
