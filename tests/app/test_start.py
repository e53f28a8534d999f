"""What a start leaves out, so that it is quick and small."""

import signal

import pytest

from tests.endpoints.sending import transcribe
from tests.harness.gateway import MODELS, eventually
from tests.harness.provider import answer, call, status

# Python runs `sitecustomize` first. The event loop is on the main thread.
RECORDER = """
import sys, threading

class Recorder:
    def find_spec(self, name, path, target=None):
        is_main = threading.current_thread() is threading.main_thread()
        with open("imports", "a") as file:
            print("loop" if is_main else "thread", name, file=file)

sys.meta_path.insert(0, Recorder())
"""
HEAVY = {
    *("alembic", "authlib", "azure", "botocore", "fastapi", "google", "httpx", "json_repair"),
    *("jsonschema_rs", "numpy", "opentelemetry", "prometheus_client", "psycopg"),
    *("redis", "requests", "rich", "sqlalchemy.dialects.postgresql", "tiktoken", "tomlkit"),
    *("urllib3", "yaml", "gateway.admin.app", "gateway.cli.commands", "gateway.doctor"),
}
CONFIG = f"""{MODELS}
[models.whisper-1]
provider = "mock"
output = ["transcript"]
price = {{ minute = 0.006 }}
"""
LOCAL_SERVER = """
[providers.local]
preset = "vllm"
base_url = "$URL"
expose = "discovered"
"""
TOOL = {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}


@pytest.fixture
def user(start, tmp_path):
    """Of a gateway that has just started on an existing database, and has served nothing."""
    (tmp_path / "sitecustomize.py").write_text(RECORDER)
    gateway = start(CONFIG, PYTHONPATH=str(tmp_path))
    user = gateway.user({"window": "month", "usd": 10})
    gateway.stop()
    (gateway.folder / "imports").unlink()
    gateway.start()
    return user


def imported(gateway, where=("loop", "thread")):
    lines = map(str.split, (gateway.folder / "imports").read_text().splitlines())
    return {name for place, name in lines if place in where}


def test_served_requests_have_loaded_no_heavy_module(user):
    answers = [
        user.chat(),
        user.chat(stream=True),
        user.chat(path="/v1/messages", max_tokens=100),
        user.request("POST", "/v1/responses", {"model": "auto", "input": "Hello!"}),
    ]

    assert [each.status_code for each in answers] == [200] * 4
    assert "sqlalchemy" in imported(user.gateway)
    assert sorted(HEAVY & imported(user.gateway)) == []


def test_what_is_loaded_late_is_not_loaded_on_the_event_loop(user, provider):
    gateway = user.gateway
    at_start = imported(gateway)

    provider.next(status(200, {"text": "Hello."}))
    assert transcribe(user).status_code == 200
    assert gateway.metric("tallygate_requests_total") == 1
    gateway.write_config(CONFIG + LOCAL_SERVER)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: "httpx" in imported(gateway))
    assert gateway.get("/users")["data"]
    assert gateway.http.get("/console/").status_code == 200
    provider.next(answer(calls=[call("look", "{}")]))
    assert user.chat(tools=[TOOL]).status_code == 200

    assert {"urllib3", "prometheus_client", "httpx", "fastapi"} <= imported(gateway, ["thread"])
    on_loop = imported(gateway, ["loop"]) - at_start
    assert len(on_loop) <= 5, " ".join(on_loop)  # libraries load a few small ones, such as a codec
