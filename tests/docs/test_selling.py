"""The worked example that sells plans, and the pages on self-service and currencies."""

import json
import subprocess

from tests.docs.pages import example
from tests.harness.command import tallygate  # noqa: F401
from tests.harness.gateway import User, clean_environment

DOCUMENTED_URL = "http://127.0.0.1:4000"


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
