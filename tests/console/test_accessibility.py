"""axe-core on every page and the main dialogs: light and dark, on a desktop and on a phone."""

from contextlib import closing

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from tests.console.busy import LONG_USER, MARKDOWN, busy_gateway
from tests.console.look import SCREENS
from tests.console.tab import Tab
from tests.console.team import add_team
from tests.harness.provider import Provider, answer

pytestmark = pytest.mark.slow

# Each address with some text of it, so that an empty page or an error cannot pass for it.
CONSOLE = {
    "overview": "Export CSV",
    "spending": "user0",
    "requests?user=blocked": "refused",
    "requests/{refused}": "per day",
    "requests/{captured}": "Write a haiku.",
    "tasks": "task-of-blocked",
    "tasks/task-of-blocked": "light",
    "playground": "Cost so far",
    "providers": "mock",
    "models": "flagship",
    "models?view=deployments": "flagship",
    "models?view=aliases": "Try a name",
    "routes": "support",
    "routes/auto": "Dial",
    "health": "CUDA out of memory",
    "doctor": "Check",
    "plans": "free",
    "users": "blocked",
    "users?view=tree": "2 members",
    "users/blocked": "per day",
    "users/{team}": "pay_team",
    "users/{team}?statement={start}": "By member",
    "keys": "blocked",
    "admins": "Ann in finance",
    "audit?actor=Ann": "max_end_users",
    "search?q=block": "blocked",
    "start": "Ask auto",
}
PORTAL = {
    "overview": "pay_team",
    "usage": "best",
    "statements": "One for each billing period",
    "statements/{start}": "By member",
    "keys": "this key",
}
SITES = {"console": CONSOLE, "portal": PORTAL}
# An address, and the buttons that open the dialog from there.
DIALOGS = [
    ("providers", "Add provider"),
    ("providers", "Test"),
    ("providers/mock", "Delete"),
    ("models/light",),
    ("routes/support", "Edit"),
    ("plans/pro",),
    ("users/blocked", "Edit"),
    ("users/blocked", "Add credit"),
    ("users/blocked", "Add pack"),
    ("users/blocked", "Make a key"),
    ("users/blocked", "Revoke"),
    ("admins", "Make an admin key"),
]

# The second scheme on each screen changes only colours, so it needs only the rules about them.
COLOUR_RULES = ["color-contrast", "link-in-text-block"]
_SERIOUS = """async ([rules, whole]) => {
    await new Promise(requestAnimationFrame);  // a table is laid out in the frame after a resize
    await new Promise(requestAnimationFrame);
    const front = [...document.querySelectorAll("main, dialog[open]")].at(-1);
    const { violations } = await axe.run(whole ? document : front, {
        // `region` is slow, and its findings are never serious.
        ...(rules ? { runOnly: rules } : { rules: { region: { enabled: false } } }),
        resultTypes: ["violations"], selectors: false, preload: false,
    });
    return violations.flatMap(({ id, nodes }) => nodes
        .filter(node => ["serious", "critical"].includes(node.impact))
        .map(node => `${id} at ${node.html.slice(0, 200)}: ${node.failureSummary}`));
}"""


def serious_faults(page, whole=False):
    """Unless `whole`, only of the top dialog or the page's content: the rest is the same on all."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    found = []
    for screen, (width, height) in SCREENS.items():
        page.set_viewport_size({"width": width, "height": height})
        for scheme, rules in (("light", None), ("dark", COLOUR_RULES)):
            page.emulate_media(color_scheme=scheme)
            faults = page.evaluate(_SERIOUS, [rules, whole])
            found += [f"{screen}, {scheme}: {each}" for each in faults]
    return found


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Few rows, as the checker's time grows with them and they are all alike."""
    with closing(Provider()) as provider:
        gateway = busy_gateway(tmp_path_factory.mktemp("few"), provider, 1, 4, days=1)
        yield gateway
        gateway.stop()


@pytest.fixture(scope="module")
def team(gateway):
    team, _, _ = add_team(gateway, self_service=True)
    gateway.provider.always(answer(MARKDOWN))
    made = gateway.change("POST", "/admin-keys", {"name": "Ann in finance", "role": "billing"})
    change = {"json": {"max_end_users": 7}, "headers": {"x-api-key": made["key"]}}
    gateway.http.patch(f"/admin/v1/users/{team.name}", **change).raise_for_status()
    return team


@pytest.fixture(scope="module")
def names(gateway, team):
    """What the addresses have in braces."""
    refused = gateway.get("/requests", user="blocked", status="refused")["data"][0]
    captured = gateway.get("/requests", user=LONG_USER, captured=True)["data"][-1]
    return {
        "refused": refused["request_id"],
        "captured": captured["request_id"],
        "team": team.name,
        "start": team.me()["period"]["start"][:10],
    }


@pytest.fixture(scope="module")
def tabs(page, gateway, team):
    console, portal = (Tab(page.context.browser.new_page(reduced_motion="reduce")) for _ in "ab")
    console.visit(gateway).sign_in().sees("Sign out")
    portal.visit(gateway, path="/portal").sign_in(team.key, "API key").sees("This period")
    return {"console": console, "portal": portal}


def check(tab, whole=False):
    found, complaints = serious_faults(tab.page, whole), tab.complaints
    tab.complaints = []
    assert found + complaints == []


@pytest.mark.parametrize("site", SITES)
def test_every_page_of_the_menu_is_checked(tabs, site):
    links = tabs[site].page.get_by_role("navigation", name="Pages").locator("a")
    menu = links.evaluate_all("links => links.map(link => link.hash.slice(2))")
    assert "overview" in menu
    assert set(menu) - {address.partition("?")[0] for address in SITES[site]} == set()


def test_a_fault_of_one_scheme_alone_is_found(tabs):
    tab = tabs["portal"]
    tab.show("statements")
    faint = "heading => { heading.style.color = 'light-dark(black, #222)' }"
    tab.page.locator("h1").evaluate(faint)

    found = [fault.partition(" at ")[0] for fault in serious_faults(tab.page)]

    assert found == ["desktop, dark: color-contrast", "phone, dark: color-contrast"]


@pytest.mark.parametrize(("site", "label"), [("console", "Admin key"), ("portal", "API key")])
def test_a_sign_in_page_with_an_error(blank_tab, gateway, site, label):
    blank_tab.visit(gateway, path=f"/{site}").sign_in("wrong", label).error()
    check(blank_tab, whole=True)


@pytest.mark.parametrize(("site", "address"), [(s, each) for s in SITES for each in SITES[s]])
def test_a_page(tabs, names, site, address):
    tab = tabs[site]
    tab.show(address.format(**names))
    assert SITES[site][address] in tab.page.locator("main").text_content()
    check(tab, whole=address == "overview")


def test_the_playground_with_an_answer(tabs):
    tab = tabs["console"]
    tab.show("playground?model=light")
    tab.ask("Hello!")
    tab.sees("Three steps")
    check(tab)


@pytest.mark.parametrize("way", DIALOGS, ids=" ".join)
def test_a_dialog(tabs, way):
    tab, (address, *buttons) = tabs["console"], way
    tab.show(address)
    for name in buttons:
        tab.open(name)
    dialog = tab.page.locator("dialog[open]").last
    dialog.evaluate("dialog => dialog.querySelectorAll('details').forEach(d => d.open = true)")
    check(tab)


def test_the_portals_form_with_an_error_and_the_new_key(tabs):
    tab = tabs["portal"]
    tab.show("keys")
    tab.open("Make a key")
    tab.enter({"Spending limit": "one"})
    tab.press("Save")
    tab.error()
    check(tab)
    tab.enter({"Spending limit": "1"})
    tab.save()
    tab.field("The new key").wait_for()
    check(tab)
    tab.press("Done")
