import math

import pytest

from tests.clients.clients import CLIENTS, Running


@pytest.fixture(scope="session")
def started(shared_gateway, shared_provider, tmp_path_factory):
    """A client by its name. Each starts once, since that takes longer than a task."""
    running = {}

    def started(name):
        if name not in running:
            user, home = shared_gateway.user(), tmp_path_factory.mktemp(name)
            running[name] = Running(CLIENTS[name], user, home, shared_provider.url)
        return running[name]

    yield started
    for each in running.values():
        each.stop()


def pytest_terminal_summary(terminalreporter):
    """The table that docs/clients.md sums up."""
    cells = {}
    for report in terminalreporter.getreports("passed") + terminalreporter.getreports("failed"):
        if "cell" in (recorded := dict(getattr(report, "user_properties", ()))):
            cells[tuple(recorded["cell"])] = _cell(report.passed, recorded.get("share"))
    if not cells:
        return
    providers, clients = (sorted(set(names)) for names in zip(*cells, strict=True))
    rows = [[name, *(cells.get((name, client), "") for client in clients)] for name in providers]
    terminalreporter.section("least share of the previous prompt that was read from cache")
    for row in [["Provider", *clients], ["---"] * (1 + len(clients)), *rows]:
        terminalreporter.line(f"| {' | '.join(row)} |")


def _cell(passed, share):
    shown = "" if share is None else f"{math.floor(share * 100)}%"
    return (shown or "done") if passed else f"FAILED {shown}".strip()
