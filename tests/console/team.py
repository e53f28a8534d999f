"""A team whose members have spent known amounts, for the pages of accounts and the portal."""

from tests.console.tab import MARKUP
from tests.harness.packs import add_models, buy, call, filling


def add_team(gateway, **plan):
    """The team has $0.03 a period and a pack of $1. Ann spends $0.04 on `best`, and Bo $0.001."""
    add_models(gateway)
    gateway.provider.always(filling())
    team = gateway.user({"window": "period", "usd": "0.03"}, **plan)
    buy(team, "pay_team", usd=1, note="the operator's note")
    under = {"parent": team.name}
    ann = gateway.user({"window": "month", "usd": 5}, account=under, **plan)
    bo = gateway.user(account=under, **plan)
    call(ann, 400, "best", headers={"x-tallygate-tags": MARKUP}).raise_for_status()
    call(bo).raise_for_status()
    return team, ann, bo


def card(tab, name):
    return tab.page.get_by_role("region", name=name, exact=True)


def rows(tab, table):
    """The text of each cell."""
    found = tab.page.get_by_role("table", name=table, exact=True)
    found.wait_for()
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    return found.locator("tbody tr").evaluate_all(cells)
