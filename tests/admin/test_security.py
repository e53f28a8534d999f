import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.gateway import PROVIDER_KEY, run

OLD, NEW = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))


@pytest.fixture
def stored(start):
    """A gateway whose provider's key is in its database and nowhere else, and a user of it."""

    def stored(**environment):
        gateway = start(None, **environment)
        gateway.configure(f"""
            providers.p = {{ base_url = "$URL", api_key = "{PROVIDER_KEY}" }}
            models.m = {{ provider = "p", price = {{ input = 1, output = 1 }} }}
        """)
        return gateway, gateway.user()

    return stored


def serves_after_a_kill(gateway, user):
    gateway.restart(signal.SIGKILL)
    return (
        user.chat().is_success
        and PROVIDER_KEY in gateway.provider.seen[-1].headers["authorization"]
    )


def refusal_of(gateway, master_key):
    gateway.stop()
    arguments = ("serve", "--data-dir", gateway.data_dir, "--port", 0)
    return run(*arguments, cwd=gateway.folder, TALLYGATE_MASTER_KEY=master_key).stderr


def test_a_key_file_is_rotated_while_requests_are_served(stored):
    gateway, user = stored()
    file = gateway.data_dir / "master.key"
    old = file.read_text()

    with ThreadPoolExecutor(1) as pool:
        rotation = pool.submit(gateway.cli, "master-key", "rotate")
        while not rotation.done():
            assert user.chat().is_success

    assert rotation.result().returncode == 0
    assert file.read_text() != old and file.stat().st_mode & 0o777 == 0o600
    assert serves_after_a_kill(gateway, user)


def test_both_keys_work_until_the_old_one_is_retired(stored):
    gateway, user = stored(TALLYGATE_MASTER_KEY=OLD)
    for body in ({}, {"key": "short"}):
        assert gateway.admin("POST", "/master-key/rotate", body).status_code == 400

    gateway.change("POST", "/master-key/rotate", {"key": NEW})

    assert serves_after_a_kill(gateway, user)
    gateway.environment["TALLYGATE_MASTER_KEY"] = NEW
    assert serves_after_a_kill(gateway, user)
    assert gateway.change("POST", "/master-key/retire") == {"retired": 1}
    assert "is not the master key" in refusal_of(gateway, OLD)


def test_a_rotation_that_stopped_before_its_key_was_saved_loses_nothing(stored):
    gateway, user = stored()
    (obstacle := gateway.data_dir / "master.new").mkdir()
    assert "cannot be replaced" in gateway.admin("POST", "/master-key/rotate").text
    obstacle.rmdir()

    gateway.admin("POST", "/master-key/retire")

    assert serves_after_a_kill(gateway, user)
    assert gateway.admin("POST", "/master-key/rotate").is_success, "a new rotation is refused"


def test_the_audit_log_says_who_changed_what_and_holds_no_secret(gate):
    seen = 0
    while page := gate.get("/audit", after=seen, limit=1000)["data"]:
        seen = page[-1]["id"]
    account = {"preset": "deepseek", "api_key": "hidden-1234"}
    user = gate.user()
    gate.change("PATCH", f"/plans/{user.name}", {"max_tier": "light"})
    assert gate.admin("PATCH", f"/plans/{user.name}", {"max_tier": "?"}).status_code == 400
    gate.change("PUT", "/providers/extra", account)
    gate.change("DELETE", "/providers/extra")
    user.request("PUT", "/v1/me/providers/mine", account)

    log = gate.get("/audit", after=seen)["data"]

    assert [f"{event['action']} {event['kind']}" for event in log] == [
        *("create plans", "create users", "create keys", "update plans"),
        *("create providers", "delete providers", "create own_providers"),
    ]
    assert log[3]["change"] == {"max_tier": [None, "light"]}
    assert log[-1]["actor"] == user.key_id != log[0]["actor"]
    assert "hidden-1234" not in json.dumps(log) and user.key not in json.dumps(log)
