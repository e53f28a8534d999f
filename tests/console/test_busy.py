"""Money, days and layout on a busy gateway, from a browser that is further west than it."""

import csv
import re
from contextlib import closing
from datetime import datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tests.console.busy import LONG_MODEL, LONG_USER, ZONE, busy_gateway
from tests.console.tab import Tab
from tests.harness.provider import Provider

pytestmark = pytest.mark.slow

OFF_SCREEN = """[...document.querySelectorAll("main :is(td, dd, h1, .line)")]
    .filter(e => e.getBoundingClientRect().right > innerWidth
        || e.closest(".table")?.scrollWidth > e.closest(".table")?.clientWidth)
    .map(e => e.textContent)"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    with closing(Provider()) as provider:
        gateway = busy_gateway(tmp_path_factory.mktemp("busy"), provider, 150, 3_000)
        yield gateway
        gateway.stop()


@pytest.fixture(scope="module")
def western_tab(page, busy):
    options = {"timezone_id": "Pacific/Honolulu", "locale": "en-US", "has_touch": True}
    tab = Tab(page.context.browser.new_page(reduced_motion="reduce", **options))
    tab.visit(busy).sign_in().sees("Sign out")
    return tab


@pytest.fixture
def tab(western_tab):
    western_tab.page.set_viewport_size({"width": 1280, "height": 800})
    yield western_tab
    complaints, western_tab.complaints = western_tab.complaints, []
    assert complaints == []


def exact(locator):
    """The amount that a rounded one shows on hover."""
    return Decimal(re.sub(r"[$,]", "", locator.locator("[title]").first.get_attribute("title")))


def figure(tab, label):
    return tab.page.locator(".stats > div", has=tab.page.get_by_text(label, exact=True))


def exported(tab, button="Export CSV"):
    with tab.page.expect_download() as saved:
        tab.press(button)
    return list(csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines()))


def cost_of(rows):
    return sum(Decimal(row["cost_usd"]) for row in rows)


def today():
    return datetime.now(ZoneInfo(ZONE)).date()


@pytest.mark.parametrize("span", ["24h", "7d", "30d"])
def test_the_total_the_export_and_the_spending_page_of_a_span_agree(tab, span):
    tab.show(f"overview?span={span}")
    total = exact(figure(tab, "Spend"))

    assert cost_of(exported(tab)) == total > 0
    tab.show(f"spending?span={span}")
    assert exact(figure(tab, "Spend")) == cost_of(exported(tab)) == total


def test_a_column_is_a_day_of_the_gateways_zone(tab, busy):
    tab.show("overview?span=30d")
    chart = tab.page.get_by_role("group", name="Spend by model")
    day = today() - timedelta(1)

    chart.press("End")
    chart.press("ArrowLeft")

    title, *lines = chart.get_by_role("status").inner_text().splitlines()
    assert title == f"{day:%b} {day.day}"
    amounts = [Decimal(line[1:]) for line in lines if line.startswith("$")]
    assert sum(amounts) == cost_of(busy.rows(since=str(day), until=str(today())))


def test_chosen_dates_are_whole_days_and_stay_in_the_address(tab, busy):
    first, last = today() - timedelta(20), today() - timedelta(11)
    tab.show("overview")

    tab.enter({"Span of time": "Choose dates", "First day": str(first), "Last day": str(last)})
    tab.page.wait_for_url(f"**/#/overview?from={first}&to={last}")
    tab.page.reload()

    rows = busy.rows(since=str(first), until=str(last + timedelta(1)))
    assert exact(figure(tab, "Spend")) == cost_of(exported(tab)) == cost_of(rows)


def test_a_time_on_the_gateways_wall_clock_is_read_across_a_change_of_the_clocks(tab):
    tab.show("plans")
    walls = ["2027-01-31T09:00", "2027-03-14T02:30", "2027-03-14T03:00", "2027-11-07T01:30"]
    read = """async walls => walls.map((await import("./js/lib/clock.js")).fromWallClock)"""

    moments = [datetime.fromisoformat(each).timestamp() for each in tab.page.evaluate(read, walls)]

    local = (datetime.fromisoformat(wall).replace(tzinfo=ZoneInfo(ZONE)) for wall in walls)
    assert moments == [each.timestamp() for each in local]


def test_a_share_is_not_rounded_to_none_or_to_all(tab):
    shown = "async shares => shares.map((await import('./js/lib/format.js')).percent)"
    shares = {0: "0%", 2 / 5_448: "<0.1%", 0.0005: "0.1%", 0.9996: ">99.9%", 1: "100%"}
    assert tab.page.evaluate(shown, list(shares)) == list(shares.values())


def test_a_tap_on_a_chart_shows_that_column(tab):
    tab.show("overview?span=30d")
    chart = tab.page.get_by_role("group", name="Spend by model")
    chart.press("Home")
    first = chart.get_by_role("status").inner_text()
    chart.press("End")
    chart.blur()

    chart.tap(position={"x": 60, "y": 100})

    assert chart.get_by_role("status").is_visible()
    assert chart.get_by_role("status").inner_text() == first


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_off_screen_with_long_names(tab, busy, width):
    [request] = busy.get("/requests", user=LONG_USER, status="error", limit=1)["data"]
    tab.page.set_viewport_size({"width": width, "height": 800})
    others = (
        "overview",
        "spending",
        "health",
        "routes/auto",
        "search?q=a",
        "users",
        "keys",
        "models",
        "models?view=deployments",
        "providers",
        "plans",
        "audit",
        "start",
        f"users/{LONG_USER}",
    )
    task = f"tasks/{'a-long-task-' * 8}"
    for address in ("requests", f"requests/{request['request_id']}", "tasks", task, *others):
        tab.show(address)
        assert tab.page.locator("main .notice.bad").all_inner_texts() == [], address
        assert tab.page.evaluate(OFF_SCREEN) == [], address


def test_long_labels_and_names_do_not_squeeze_the_list_of_keys(tab):
    tab.show("keys")
    heights = tab.page.locator("tbody tr").evaluate_all("rows => rows.map(r => r.offsetHeight)")
    assert heights and max(heights) < 100  # four lines


def test_a_phone_shows_the_whole_of_a_limits_choice(tab):
    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.show("plans/pro")
    spare = """menu => {
        const given = menu.offsetWidth;
        Object.assign(menu.style, { width: "auto", maxWidth: "none", fieldSizing: "content" });
        return given - menu.offsetWidth;
    }"""
    then = tab.front.get_by_label("Then", exact=True).first
    assert then.input_value() == "downgrade to light" and then.evaluate(spare) >= 0


def test_a_span_of_one_day_is_one_date(tab):
    shown = "async spans => spans.map((await import('./js/accounts/parts.js')).daysOf)"
    spans = [{"start": "2027-01-30", "end": end} for end in ("2027-01-31", "2027-02-01")]
    assert tab.page.evaluate(shown, spans) == ["Jan 30, 2027", "Jan 30, 2027 to Jan 31, 2027"]


def test_back_returns_to_the_same_row_of_a_long_list(tab):
    tab.show("requests")
    tab.press("Show more")
    row = tab.page.locator("tbody tr").nth(80).get_by_role("link").first
    row.scroll_into_view_if_needed()
    before = row.get_attribute("href"), row.bounding_box()["y"]
    row.click()
    tab.sees("Attempts")

    tab.page.go_back()

    tab.page.get_by_role("heading", name="Requests").wait_for()
    assert tab.page.locator("tbody tr").count() == 100
    assert (row.get_attribute("href"), row.bounding_box()["y"]) == pytest.approx(before, abs=1)
    assert tab.page.locator(":focus").get_attribute("href") == before[0]


def test_who_spent_most_and_on_what(tab, busy):
    since = str(today() - timedelta(6))
    users = busy.get("/usage/summary", by="user", since=since, limit=1000)["data"]
    top = max(users, key=lambda each: Decimal(each["cost_usd"]))
    models = busy.get("/usage/summary", by="model", since=since, user=top["user"])["data"]
    models.sort(key=lambda each: -Decimal(each["cost_usd"]))
    tab.show("overview?span=7d")

    tab.page.get_by_role("region", name="Who spent most").get_by_text(top["user"]).click()

    rows = tab.page.get_by_role("table", name="Spend by model").locator("tbody tr")
    rows.first.wait_for()
    shown = [(row.get_by_role("link").first.inner_text(), exact(row)) for row in rows.all()]
    assert shown == [(each["model"], Decimal(each["cost_usd"])) for each in models]


def test_what_the_prompt_cache_saved_is_the_ledgers_figure(tab, busy):
    tab.show("overview?span=7d")

    saved = sum(Decimal(row["cache_savings_usd"]) for row in exported(tab))
    assert exact(figure(tab, "Saved by caching")) == saved > 0


@pytest.mark.parametrize(
    ("user", "only", "limit"),
    [
        ("blocked", {"status": "refused"}, "2 requests"),
        ("downgraded", {"downgraded": True}, "$0.2"),
    ],
)
def test_a_request_names_the_limit_that_stopped_it_and_when_that_ends(tab, busy, user, only, limit):
    [request] = busy.get("/requests", user=user, limit=1, **only)["data"]
    day = datetime.fromisoformat(request["started_at"]).astimezone(ZoneInfo(ZONE)) + timedelta(1)

    for address in (f"requests/{request['request_id']}", f"users/{user}"):
        tab.show(address)
        text = tab.page.locator("main").inner_text()
        assert re.search(rf"limit of {re.escape(limit)}.* {day:%b} {day.day}, 00:00", text), address


def test_a_waterfall_has_the_steps_that_were_refused(tab):
    tab.show("tasks/task-of-blocked?user=blocked")

    steps = tab.page.locator(".waterfall tbody tr").all_inner_texts()
    assert ["refused" in step for step in steps] == [False, False, True, True]


def test_an_unhealthy_deployment_is_named_with_its_cause(tab):
    tab.show("overview")
    tab.sees(LONG_MODEL, within="Deployments now")
    tab.go("Health")

    first = tab.page.locator("tbody tr").first.inner_text()
    for text in (LONG_MODEL, "failing", "HTTP 500, CUDA out of memory"):
        assert text in first


@pytest.mark.parametrize(
    ("typed", "group", "name"),
    [
        ("FEATHERSTONE", "Users", LONG_USER),
        ("maverick", "Models", LONG_MODEL),
        ("suppo", "Routes", "support"),
        ("of-blocked", "Agent tasks", "task-of-blocked"),
    ],
)
def test_the_search_finds_any_part_of_a_name(tab, typed, group, name):
    tab.show("plans")

    tab.page.keyboard.press("/")
    tab.page.keyboard.type(f"{typed}\n")

    tab.page.get_by_role("region", name=group).get_by_role("link", name=name, exact=True).click()
    tab.page.wait_for_url(lambda url: "#/search" not in url)
    tab.sees(name)
