import base64
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from standardwebhooks import Webhook

from tests.harness.gateway import MODELS, error_of, eventually
from tests.harness.provider import Provider, answer, status, usage

SECRET = "whsec_" + base64.b64encode(b"a signing key of the tests").decode()
MONTHLY = {"window": "month", "usd": 1}
ONE_REQUEST = {"window": "total", "requests": 1}


@pytest.fixture
def receiver():
    server = Provider()
    server.always(status(200, {}))
    yield server
    server.close()


def hook(receiver):
    return f'[webhooks.billing]\nurl = "{receiver.url}/hook"\nsecret = "{SECRET}"\n'


def top_up(user, **body):
    return user.gateway.admin("POST", f"/users/{user.name}/credits", body)


def ceilings(user):
    return [limit["limit"] for limit in user.me()["limits"]]


def deliveries(user, **filters):
    return user.gateway.get("/deliveries", user=user.name, **filters)["data"][::-1]


def kinds(user):
    return [message["type"] for message in deliveries(user)]


def test_a_credit_counts_once_however_often_it_is_sent(gate):
    user = gate.user({"window": "day", "usd": 1}, MONTHLY, {"window": "total", "tokens": 99})
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: top_up(user, id="pay_1", usd=2.5).json(), range(4)))

    assert sum(credit["new"] for credit in answers) == 1
    assert ceilings(user) == ["1", "3.5", 99]
    assert error_of(top_up(user, id="pay_1", usd=3)) == (409, "conflict")
    [credit] = gate.get(f"/users/{user.name}/credits")["data"]
    assert credit["expires_at"] == user.me()["limits"][1]["resets_at"]


def test_a_credits_id_can_come_from_a_header_or_the_command_line(gate):
    user = gate.user(MONTHLY)
    headers = dict(gate.admin("GET", "/plans").request.headers) | {"idempotency-key": "pay_2"}
    gate.http.post(f"/admin/v1/users/{user.name}/credits", json={"usd": "1"}, headers=headers)
    again = gate.cli("users", "credit", user.name, "1.00", "--id", "pay_2", "--json")
    assert (json.loads(again.stdout)["new"], ceilings(user)) == (False, ["2"])


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"usd": 1}, "Idempotency-Key"),
        ({"id": "a/b", "usd": 1}, "slash"),
        ({"id": "a", "usd": 0}, "usd"),
        ({"id": "a", "usd": "NaN"}, "usd"),
        ({"id": "a", "usd": "1e-12"}, "usd"),
        ({"id": "a", "usd": 1, "window": "day"}, "no dollar limit for the window `day`"),
    ],
)
def test_a_credit_that_would_do_nothing_or_is_unsafe_to_retry_is_refused(gate, body, said):
    response = top_up(gate.user(MONTHLY), **body)
    assert (response.status_code, said in response.text) == (400, True)


def test_a_plan_with_no_dollar_limit_takes_no_credit(user):
    assert "no dollar limit" in top_up(user, id="a", usd=1).text


def test_each_step_to_a_block_is_told_once_and_again_after_a_top_up(gate, provider, receiver):
    gate.configure(hook(receiver))
    user = gate.user(MONTHLY | {"then": "downgrade"})
    provider.always(answer(counts=usage(0, 4_000)), model="flagship")  # a little over $0.40

    def spend(**headers):
        return user.chat(model="flagship", max_tokens=10, headers=headers).status_code

    spend()
    assert kinds(user) == []
    spend()
    assert kinds(user) == ["limit.near"]
    spend()
    user.chat(model="flagship", path="/v1/route")
    assert kinds(user) == ["limit.near"]
    assert [spend(), spend()] == [200, 200]
    assert [spend(**{"x-tallygate-downgrade": "never"}) for _ in range(2)] == [429, 429]
    assert kinds(user) == ["limit.near", "limit.downgraded", "limit.blocked"]
    top_up(user, id="more", usd=1)
    spend()
    assert kinds(user)[3:] == ["limit.near"]

    eventually(lambda: len(deliveries(user, status="delivered")) == 4)
    messages = [Webhook(SECRET).verify(seen.raw, seen.headers) for seen in receiver.seen]
    assert sorted(message["data"]["limit"] for message in messages) == ["1", "1", "1", "2"]


def test_a_block_names_the_plan_that_blocked_though_the_user_has_moved(gate, receiver):
    gate.configure(hook(receiver) + "[plans.larger]\n")
    user = gate.user(ONE_REQUEST | {"requests": 0})
    plan = gate.admin("GET", f"/users/{user.name}").json()["plan"]
    user.chat()
    gate.admin("PATCH", f"/users/{user.name}", {"plan": "larger"}).raise_for_status()

    [sent] = eventually(lambda: [s for s in receiver.seen if s.body["data"]["user"] == user.name])
    assert (sent.body["type"], sent.body["data"]["plan"]) == ("limit.blocked", plan)


def test_an_owner_is_told_of_what_its_end_users_spend(gate, receiver):
    gate.configure(hook(receiver))
    service = gate.user(ONE_REQUEST, key={"service": True})
    service.chat(headers={"x-tallygate-user": "carol"})
    assert kinds(service) == ["limit.near"]


def test_a_receiver_that_hangs_holds_up_no_request(gate, receiver):
    gate.configure(hook(receiver))
    receiver.always(status(200, {}, wait=(release := threading.Event())))
    gate.user(ONE_REQUEST).chat()
    eventually(lambda: receiver.running)
    assert gate.user().chat().is_success
    assert receiver.running
    release.set()


def test_a_receiver_that_hangs_holds_up_no_other_and_no_address_is_logged(gate, provider, receiver):
    stuck = f'[webhooks.stuck]\nurl = "{provider.url}/token-4410"\nsecret = "{SECRET}"\n'
    gate.configure(hook(receiver).replace("/hook", "/token-4410") + stuck)
    provider.always(status(200, {}, wait=(release := threading.Event())))
    first, second = (gate.user(ONE_REQUEST | {"requests": 0}) for _ in range(2))
    first.chat()
    eventually(lambda: provider.running)
    second.chat()

    eventually(lambda: deliveries(second, webhook="billing", status="delivered"))
    assert [message["attempts"] for message in deliveries(first, webhook="stuck")] == [0]
    release.set()
    gate.logged(first.chat())
    assert "token-4410" not in gate.log


def test_a_message_is_retried_across_a_crash_and_not_raised_again(start, receiver):
    gate = start(MODELS + hook(receiver))
    user = gate.user(ONE_REQUEST | {"requests": 0})
    receiver.always(status(503))
    user.chat()
    [waiting] = eventually(lambda: [m for m in deliveries(user) if m["attempts"]])
    gate.stop(signal.SIGKILL)
    receiver.always(status(200, {}))
    gate.start()
    user.chat()

    eventually(lambda: deliveries(user, status="delivered"), 90)
    assert (waiting["error"], kinds(user)) == ("HTTP 503", ["limit.blocked"])
    assert {seen.headers["webhook-id"] for seen in receiver.seen} == {waiting["message_id"]}


def test_a_secret_that_cannot_sign_is_refused(gate, receiver):
    response = gate.admin("PUT", "/webhooks/bad", {"url": receiver.url, "secret": "whsec_!"})
    assert (response.status_code, "base64" in response.text) == (400, True)
