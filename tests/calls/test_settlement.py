import signal
import socket
import threading
from contextlib import ExitStack
from json import dumps

import pytest

from tests.harness.gateway import MODELS, error_of, eventually
from tests.harness.provider import DONE, answer, chunk, events, usage
from tests.harness.sockets import unread

NEVER = 600
WORDS = [chunk("word ")] * 12
ENDING = [chunk(finish="stop"), chunk(usage=usage(31, 7)), DONE]


def outcome(user):
    [row] = eventually(user.rows)
    return row["status"], row["estimated"], row["cost_usd"] != "0"


def test_a_hang_up_cancels_the_call_and_bills_what_was_said(user, provider):
    provider.next(events(*WORDS, NEVER))

    with user.stream(model="light") as response:
        lines = filter(None, response.iter_lines())
        assert all("word" in next(lines) for _ in WORDS)

    assert outcome(user) == ("cancelled", True, True)
    assert 10 <= user.rows()[0]["output_tokens"] <= 20
    assert eventually(lambda: provider.seen[0].cancelled)


def test_a_hang_up_just_before_the_usage_is_billed_the_true_counts(user, provider):
    gone = threading.Event()
    said = b"".join(b"data: %b\n\n" % dumps(each).encode() for each in (WORDS[0], ENDING[0]))
    provider.next(events(said, gone, 0.1, *ENDING[1:]))

    with user.stream(model="light") as response:
        next(response.iter_lines())
    gone.set()

    assert outcome(user) == ("ok", False, True)


def test_an_abandoned_whole_answer_is_billed_for_its_time_up_to_its_cap(user, provider):
    provider.next(answer(wait=NEVER))

    with unread(user, max_tokens=2) as connection:
        eventually(lambda: provider.seen)
        connection.settimeout(0.1)
        with pytest.raises(TimeoutError):
            connection.recv(1)

    assert outcome(user) == ("cancelled", True, True)
    assert user.rows()[0]["output_tokens"] == 2


def test_a_hang_up_before_the_provider_is_connected_costs_nothing(gate, user):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # it never answers a TLS handshake
        gate.configure(f"""
            providers.far = {{ base_url = "https://127.0.0.1:{silent.getsockname()[1]}/v1" }}
            models.far = {{ provider = "far", price = {{ input = 1, output = 1 }} }}
        """)
        with unread(user, model="far"):
            connection, _ = silent.accept()
        with connection:
            [request] = eventually(lambda: gate.get("/requests", user=user.name)["data"])

    assert (request["status"], request["cost_usd"], user.rows()) == ("cancelled", "0", [])


def test_a_client_that_stops_reading_is_let_go_and_billed(gate, user, provider):
    gate.change("PATCH", "/models/light", {"timeouts": {"idle": 1}})
    provider.next(events(*[chunk("word " * 20_000)] * 400, NEVER))

    with unread(user, stream=True):
        assert outcome(user) == ("cancelled", True, True)


def test_a_charge_above_the_balance_is_kept_and_the_next_request_refused(gate, provider):
    user = gate.user({"window": "total", "usd": 0.03})
    provider.next(answer(counts=usage(40_000, 20_000)))

    assert user.chat(model="light").status_code == 200
    assert error_of(user.chat(model="light")) == (429, "insufficient_quota")
    assert str(user.spent()) == "0.08"


def test_sigterm_lets_running_calls_finish_and_loses_no_row(start, provider):
    gateway, go = start(), threading.Event()
    user = gateway.user()
    for _ in range(25):
        user.chat()
    provider.next(events(*WORDS, go, *ENDING))

    with user.stream() as response:
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: refuses_connections(gateway))
        go.set()
        assert response.read().endswith(DONE)
    assert gateway.process.wait(60) == 0

    gateway.restart()
    assert [row["status"] for row in user.rows()] == ["ok"] * 26


def refuses_connections(gateway):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", gateway.port)) != 0


def test_a_call_that_outlasts_the_drain_ends_in_an_error_and_is_billed(start, provider):
    gateway = start("drain_seconds = 0.1\n" + MODELS)
    user = gateway.user()
    provider.next(events(*WORDS, NEVER))

    with user.stream() as response:
        gateway.process.send_signal(signal.SIGTERM)
        assert b"gateway_unavailable" in response.read().splitlines()[-2]
    gateway.process.wait(60)

    gateway.restart()
    assert outcome(user) == ("interrupted", True, True)


def test_after_a_kill_only_the_client_that_saw_output_is_charged(start, provider):
    gateway = start()
    served, waiting = gateway.user({"window": "total", "usd": 1}), gateway.user()
    provider.next(answer(wait=NEVER), events(0.1, *WORDS, NEVER))

    with ExitStack() as running:
        running.enter_context(unread(waiting))
        eventually(lambda: provider.seen)
        running.enter_context(served.stream())
        gateway.restart(signal.SIGKILL)

    assert outcome(served) == ("interrupted", True, True)
    assert outcome(waiting) == ("interrupted", True, False)
    assert served.me()["limits"][0]["spent"] == served.rows()[0]["cost_usd"]
