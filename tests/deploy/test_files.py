import re
from pathlib import Path

import pytest

import catalog
from gateway.app.configuration import Configuration
from gateway.config.snapshot import Snapshot

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def snapshot():
    entries = Configuration.read(DEPLOY / "tallygate.toml").entries
    return Snapshot({"OPENAI_API_KEY": "a-key"}).apply(entries)


def test_no_model_of_the_example_is_due_to_retire(snapshot):
    shipped = catalog.preset("openai").models
    assert {shipped[name].retires for name in snapshot.models} == {None}


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("compose.yaml", "stop_grace_period"),
        ("kubernetes/tallygate.yaml", "terminationGracePeriodSeconds"),
        ("systemd/tallygate.service", "TimeoutStopSec"),
    ],
)
def test_a_stopping_node_has_time_to_finish_its_longest_call(snapshot, file, setting):
    grace = int(re.search(rf"{setting}\W+(\d+)", (DEPLOY / file).read_text())[1])
    longest = max(model.timeouts.total for model in snapshot.models.values())

    assert grace > snapshot.settings.drain_seconds >= longest


def test_compose_trusts_the_address_of_its_proxy():
    text = (DEPLOY / "compose.yaml").read_text()
    proxy = re.search(r"ipv4_address: ([\d.]+)", text[text.index("  nginx:") :])[1]

    assert f"--forwarded-allow-ips={proxy} " in text


def test_compose_mounts_only_what_exists():
    mounted = re.findall(r"- \./([^:]+):", (DEPLOY / "compose.yaml").read_text())

    assert mounted and all((DEPLOY / path).exists() for path in mounted)
