"""The worked example that sells plans, and the pages on self-service and currencies."""

import csv
import doctest
import json
import shlex
import signal
import subprocess
from datetime import UTC, datetime

import pytest

from tests.docs.pages import DOCUMENTED_URL, example, run_script
from tests.harness.clock import Clock
from tests.harness.command import tallygate  # noqa: F401
from tests.harness.gateway import MODELS, User, clean_environment, error_of, eventually
from tests.harness.provider import Provider, answer, status, usage

GUIDE = "docs/guides/sell-plans.md"
ZONE = "Asia/Tokyo"  # whose days begin on the day before in UTC


class Shop:
    """The page's backend, and its customers."""

    def __init__(self, gateway):
        self.gateway, self.names = gateway, {}

    def define(self, code):
        exec(code.replace(DOCUMENTED_URL, self.gateway.url), self.names)

    def check(self, transcript):
        test = doctest.DocTestParser().get_doctest(transcript, self.names, "selling", None, 0)
        result = doctest.DocTestRunner(verbose=False).run(test, clear_globs=False)
        assert (result.failed, result.attempted) == (0, transcript.count(">>>"))
        self.names |= test.globs

    def customer(self, name):
        return User(self.gateway, name, {"key": self.names[name], "id": None})

    def spend(self, name, usd, model="flagship", written=9_900):
        """In calls of a dollar each."""
        self.gateway.provider.always(answer(counts=usage(1_000, written)))
        for _ in range(usd):
            assert self.customer(name).chat(model=model).json()["usage"]["cost"] == 1


@pytest.fixture
def receiver():
    server = Provider()
    server.always(status(200, {}))
    yield server
    server.close()


def test_the_config_has_a_model_for_each_tier_that_the_plans_name(tallygate, tmp_path):  # noqa: F811
    config = example(GUIDE, "selling-models") + example(GUIDE, "selling-plans")
    (tmp_path / "tallygate.toml").write_text(config)
    run_script("", tmp_path, example(GUIDE, "selling-secrets").removesuffix("tallygate serve\n"))

    checked = json.loads(tallygate("check").stdout)

    assert [model["tier"] for model in checked["models"].values()] == ["light", "flagship"]
    assert f'ZoneInfo("{checked["timezone"]}")' in example(GUIDE, "selling-backend")


def test_free_pro_and_team_plans_are_sold(start, receiver, tmp_path, monkeypatch):
    clock = Clock(tmp_path / "clock")

    def on(day):
        clock.set(datetime.fromisoformat(day).replace(hour=9, tzinfo=UTC).timestamp())

    on("2031-01-31")
    plans = example(GUIDE, "selling-plans")
    plans = plans.replace("https://billing.example.com", receiver.url)
    folder = tmp_path / "gateway"
    folder.mkdir()
    run_script("", folder, example(GUIDE, "selling-secrets").removesuffix("tallygate serve\n"))
    gateway = start(f'timezone = "{ZONE}"\n{MODELS}{plans}', **clock.environment)
    lines = run_script(
        gateway.url, folder, example(GUIDE, "selling-variables") + "env | grep ^BILL"
    )
    monkeypatch.setattr("os.environ", dict(line.split("=", 1) for line in lines.splitlines()))
    shop = Shop(gateway)
    shop.define(example(GUIDE, "selling-backend").replace('"UTC"', f'"{ZONE}"'))

    shop.check(example(GUIDE, "selling-sign-up"))
    shop.spend("ann", 1, "light", 499_500)
    refused = shop.customer("ann").chat()
    assert error_of(refused) == (429, "insufficient_quota")
    assert "$1 " in refused.text and "2031-02-27T15:00:00Z" in refused.text

    on("2031-02-10")
    shop.check(example(GUIDE, "selling-upgrade"))
    shop.check(example(GUIDE, "selling-top-up"))
    shop.spend("ann", 23)
    shop.check(example(GUIDE, "selling-refund"))
    assert error_of(shop.customer("ann").chat()) == (429, "insufficient_quota")

    shop.check(example(GUIDE, "selling-team"))
    shop.spend("bo", 30)
    shop.spend("cy", 12)
    shop.check(example(GUIDE, "selling-seat"))
    assert error_of(shop.customer("cy").chat()) == (403, "user_disabled")

    shop.names["sign_up"]("trial", plan="pro", anchor="2031-02-11")

    gateway.stop(signal.SIGKILL)
    receiver.seen.clear()  # the messages about limits, whose signatures will be old
    on("2031-03-10")
    gateway.start()
    shop.define(example(GUIDE, "selling-invoice"))
    monkeypatch.setattr("standardwebhooks.webhooks.datetime", _Now)

    def invoiced():
        for message in list(receiver.seen):
            shop.names["on_gateway_message"](message.raw, dict(message.headers))
        return len(shop.names["invoices"]) == 3

    eventually(invoiced)
    shop.check(example(GUIDE, "selling-invoices"))
    assert "to 2031-02-11" in shop.names["invoices"]["trial", "2031-01-11"]
    monkeypatch.undo()
    printed = gateway.cli(*shlex.split(example(GUIDE, "selling-statement"))[1:]).stdout
    lines = [line for line in csv.DictReader(printed.splitlines()) if line["section"] == "member"]
    assert [(line["name"], line["cost_usd"]) for line in lines] == [("bo", "30"), ("cy", "12")]
    assert gateway.metric("tallygate_statements_overdue") == 0

    gateway.change("PATCH", "/users/ann", {"anchor": "2031-03-10"})
    newest, earlier, *_ = gateway.get("/users/ann/statements")["data"]
    assert (newest["start"], newest["end"], earlier["closed"]) == ("2031-03-10", "2031-04-10", True)


class _Now(datetime):
    """The verifier refuses a message whose time is not near its own."""

    @classmethod
    def now(cls, tz=None):
        return datetime(2031, 3, 10, 9, tzinfo=UTC)


def curl(script, user):
    script, environment = (
        script.replace(DOCUMENTED_URL, user.gateway.url),
        clean_environment(KEY=user.key),
    )
    return json.loads(subprocess.check_output(["sh", "-ec", script], env=environment))


def test_a_user_makes_a_key_and_reads_their_usage(gate):
    user = gate.user(self_service=True)
    User(gate, user.name, curl(example("docs/self-service.md", "own-keys"), user)).chat()

    found = curl(example("docs/self-service.md", "own-usage"), user)

    shown = json.loads(example("docs/self-service.md", "own-usage-answer"))
    assert found == shown | {"since": user.me()["period"]["start"]}


def test_a_rate_is_set_and_listed(gate, tallygate):  # noqa: F811
    for line in example("docs/currencies.md", "rates").splitlines():
        done = tallygate(*line.split()[1:], TALLYGATE_URL=gate.url)
    assert ["EUR", "0.92", "api"] in map(str.split, done.stdout.splitlines())
    assert tallygate("exchange-rates", "delete", "eur", TALLYGATE_URL=gate.url).returncode == 0
