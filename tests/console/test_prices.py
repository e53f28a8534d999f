"""What a form saves and a list shows is what is charged."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.harness.provider import answer, usage

CATALOGUED = """
providers.real = { preset = "deepseek", base_url = "$URL", api_key = "a-key" }
models.pro = { provider = "real", upstream = "deepseek-v4-pro" }
"""


def edit(tab, model):
    tab.go("Models")
    tab.open(model)


def unfold(tab, section):
    tab.page.locator("summary", has_text=section).click()


@pytest.mark.parametrize("typed", [{"Input": "2", "Output": "6"}, {"Input": "2"}])
def test_editing_a_catalog_price_keeps_its_cached_and_off_peak_rates(
    tab, gate, user, provider, typed
):
    gate.configure(CATALOGUED)
    before = gate.get("/models/pro")
    edit(tab, "pro")
    tab.enter(typed)
    tab.save()
    provider.next(
        answer(counts=usage(1_000_000, 1, prompt_tokens_details={"cached_tokens": 900_000}))
    )
    user.chat(model="pro")

    edited = {label.lower(): float(rate) for label, rate in typed.items()}
    after = gate.get("/models/pro")
    assert after["price"] == before["price"] | edited
    assert after["pricing"]["own"]["off_peak"] == before["price"]["off_peak"]
    at_peak = Decimal("0.1") * 2 + Decimal("0.9") * Decimal(str(before["price"]["cached_input"]))
    at_peak += Decimal(str(after["price"]["output"])) / 10**6
    assert user.spent() in (at_peak, at_peak / 2)


def test_a_deployments_price_keeps_its_schedule_too_and_can_return_to_the_catalog(tab, gate):
    gate.configure(CATALOGUED)
    further = {"provider": "real", "upstream": "deepseek-v4-pro"}
    gate.change("PATCH", "/models/light", {"deployments": [further]})
    gate.change("PATCH", "/models/pro", {"price": {"input": 9, "output": 9}})
    [before] = gate.get("/models/light")["resolved_deployments"]

    edit(tab, "light")
    unfold(tab, "Deployments")
    tab.enter({"Input price": "2", "Output price": "6"})
    tab.save()
    tab.open("pro")
    tab.open("Use the catalog's price")
    tab.press("Reset price")
    tab.page.locator("dialog").first.wait_for(state="detached")

    [after] = gate.get("/models/light")["resolved_deployments"]
    assert after["price"] == before["price"] | {"input": 2, "output": 6}
    assert gate.get("/models/pro")["price"] == before["price"]


def test_a_scheduled_price_is_listed_and_edited_as_it_is_charged(tab, gate, user, provider):
    today = datetime.now(UTC).date()
    past, future = (str(today + timedelta(days)) for days in (-2, 2))
    changes = [{"starts": past, "input": 4.4}, {"starts": future, "input": 7.7}]
    always_off_peak = {"factor": 0.5, "peak_hours": ["00:00-01:00"], "peak_days": []}
    price = {"changes": changes, "off_peak": always_off_peak}
    gate.change("PATCH", "/models/light", {"price": price})
    provider.always(answer(counts=usage(1_000_000, 1)))

    tab.go("Models")
    row = tab.page.get_by_role("row").filter(has=tab.page.get_by_role("button", name="light"))
    listed = row.inner_text()
    user.chat(model="light")
    assert user.spent() == Decimal("2.200001")
    assert all(part in listed for part in ("$2.20", "$4.40 at peak", "$7.70 from")), listed

    tab.open("light")
    assert tab.field("Input").input_value() == "4.4"
    tab.enter({"Input": "5"})
    tab.save()
    user.chat(model="light")
    assert user.spent() == Decimal("2.200001") + Decimal("2.500001")
    assert gate.get("/models/light")["price"]["changes"] == changes[1:]


def test_a_schedule_is_written_in_the_form(tab, gate):
    edit(tab, "standard")
    unfold(tab, "Price schedule")
    tab.enter({"Off-peak factor": "0.5", "Peak hours": "6-10"})
    tab.press("Add length")
    tab.enter({"Above, in tokens": "50000", "Input price": "6"})
    tab.press("Save")
    assert tab.error()[0] == "Peak hours"

    tab.enter({"Peak hours": "06:00-10:00"})
    tab.save()

    assert gate.get("/models/standard")["price"] == {
        "input": 3,
        "output": 10,
        "long": [{"above": 50_000, "input": 6}],
        "off_peak": {"factor": 0.5, "peak_hours": ["06:00-10:00"]},
    }


def test_credit_that_has_expired_or_raises_nothing_does_not_look_live(tab, gate):
    user = gate.user(*({"window": window, "usd": 5} for window in ("minute", "total", "month")))
    for window in ("minute", "total", "month"):
        credit = {"id": window, "usd": 1, "window": window, "note": f"by the {window}"}
        gate.change("POST", f"/users/{user.name}/credits", credit)
    limits = [{"window": window, "usd": 5} for window in ("minute", "total")]
    gate.change("PATCH", f"/plans/{user.name}", {"limits": limits})

    def a_minute_later(route):
        page = route.fetch().json()
        for credit in (each for each in page["data"] if each["window"] == "minute"):
            ended = datetime.fromisoformat(credit["expires_at"]) - timedelta(minutes=1)
            credit["expires_at"] = ended.isoformat()
        route.fulfill(json=page)

    tab.page.route("**/credits?*", a_minute_later, times=1)
    tab.page.goto(f"{gate.url}/console/#/users/{user.name}")
    tab.sees("by the total", within="Credit")

    def row(window):
        return tab.page.get_by_role("row").filter(has_text=f"by the {window}").inner_text()

    assert "expired" in row("minute") and "active" in row("total")
    assert "active" not in row("month")
