from decimal import Decimal

import pytest

from tests.cli.doctor.servers import CONFIG, Server, checks_of
from tests.harness.strict import serve


@pytest.fixture(autouse=True)
def model(gate, provider):
    gate.configure(CONFIG)
    server = Server()
    serve(provider, server, server.script)


def test_a_run_is_billed_to_a_user_that_is_then_removed(gate):
    found = gate.change("POST", "/models/m/doctor")

    rows = gate.rows(user=found["billed_to"])
    assert (found["failed"], checks_of(found)["tools"]["status"]) == (0, "ok")
    assert Decimal(found["spent_usd"]) == sum(Decimal(row["cost_usd"]) for row in rows) > 0
    for kind in ("users", "plans"):
        assert gate.admin("GET", f"/{kind}/{found['billed_to']}").status_code == 404


def test_a_run_stops_at_its_budget(gate):
    likely = gate.admin("POST", "/models/m/doctor", dry_run=True).json()["likely_cost_usd"]
    budget = round(Decimal(likely) / 10, 9)

    found = gate.change("POST", "/models/m/doctor", {"budget_usd": str(budget)})

    assert found["stopped"] == "budget" and found["failed"] == 0
    assert 0 < Decimal(found["spent_usd"]) <= budget
