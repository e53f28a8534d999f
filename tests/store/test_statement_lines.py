"""What a statement adds up: currencies, packs and tags. Also usage by tag."""

import pytest

from gateway.core.draws import Draw, packs_text
from gateway.core.errors import RequestError
from gateway.store.retention import prune
from gateway.store.selection import Selection
from gateway.store.statements import sheet
from tests.store.shop import NANO, on_sqlite


@on_sqlite
async def test_each_row_keeps_its_exchange_rate_and_packs_are_shown(shop):
    await shop.open(acme={}, li={"parent": "acme"})
    await shop.spend("li", 1)
    await shop.settings(exchange_rates={"CNY": 7})
    await shop.put("plans", default={"currency": "CNY"})
    paid = packs_text([Draw("li", "mine", NANO // 2, 0), Draw("acme", "top-up", NANO, 0)])
    for rate in (7, 8):
        await shop.spend("li", 2, currency="CNY", currency_cost=2 * rate * NANO, packs=paid)
    await shop.settings(exchange_rates={"CNY": 7.25})
    shop.at("2031-02-10")
    [closed, _] = await shop.read("acme")

    await shop.settings(exchange_rates={"CNY": 9})

    assert (await shop.read("acme"))[0] == closed
    assert (closed["currency"], closed["amount"], closed["pack_amount"]) == ("CNY", "37.25", "22.5")
    assert (closed["converted_usd"], closed["converted_at_rate"]) == ("1", "7.25")
    assert (closed["plan_usd"], closed["pack_usd"]) == ("2", "3")
    assert [(p["id"], p["pack_usd"]) for p in closed["packs"]] == [("top-up", "2"), (None, "1")]


@on_sqlite
async def test_one_members_tags_leave_room_for_anothers(shop, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_OWN_LINES", 2)
    monkeypatch.setattr(sheet, "MAX_LINES", 3)
    await shop.open(acme={}, li={"parent": "acme"}, mo={"parent": "acme"})

    for name, tags in (*(("li", tag) for tag in "abcd"), ("mo", "x"), ("mo", "y"), ("li", "x")):
        await shop.spend(name, 1, tags=tags)
        await shop.statements.update()

    [statement] = await shop.read("acme")
    lines = [(line["tags"], line["cost_usd"]) for line in statement["by_tag"]]
    assert lines == [(["a"], "1"), (["b"], "1"), (["x"], "2"), (None, "3")]


async def test_usage_by_tag_refuses_days_whose_rows_are_deleted(shop):
    await shop.open(acme={}, li={"parent": "acme"})
    stores = shop.stores
    for day in ("01-11", "02-11"):
        shop.at(f"2031-{day}")
        await shop.spend("li", 1, tags="a,b")
    await shop.spend("li", 4)
    await stores.roll_up()
    await prune(stores.database, 7, stores.calendar, shop.now)

    async def costs(by, **more):
        selection = Selection(user="acme", members=True, **more)
        found = await stores.ledger.summary(selection, [by], stores.calendar, 10)
        return {group[by]: group["cost"] // NANO for group in found}

    assert await costs("month") == {"2031-01": 1, "2031-02": 5}
    assert await costs("tag", since=shop.now - 86_400) == {"": 4, "a": 1, "b": 1}
    with pytest.raises(RequestError, match="`since` must be 2031-02-04 or later"):
        await costs("tag")
