import pytest

from tests.console.tab import MARKUP
from tests.harness.gateway import ADMIN_KEY


@pytest.mark.parametrize(
    "path",
    [
        "/console/",
        "/console/js/main.js",
        "/console/icon.svg",
        "/portal/",
        "/portal/js/portal/main.js",
    ],
)
def test_every_file_forbids_framing_and_inline_or_outside_code(shared_gateway, path):
    headers = shared_gateway.http.get(path).raise_for_status().headers

    policy = headers["content-security-policy"]
    assert {"default-src 'none'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    assert headers["x-content-type-options"] == "nosniff"


@pytest.mark.parametrize("path", ["nothing.js", "%2e%2e/routes.py", "js", "%00"])
def test_nothing_but_the_consoles_files_is_served(shared_gateway, path):
    assert shared_gateway.http.get(f"/console/{path}").status_code == 404


@pytest.mark.parametrize("path", ["index.html", "%2e%2e/routes.py", "js", "%00"])
def test_the_portal_does_not_serve_the_consoles_page(shared_gateway, path):
    assert shared_gateway.http.get(f"/portal/{path}").status_code == 404


def test_the_banner_names_the_console(shared_gateway):
    assert f"{shared_gateway.url}/console" in shared_gateway.banner


def test_only_the_admin_key_signs_in_and_only_this_tab_holds_it(blank_tab, gate, user):
    tab = blank_tab.visit(gate)
    for wrong in (user.key, "clé 🔑"):
        assert tab.sign_in(wrong).error() == ("Admin key", "That is not the admin key.")

    tab.sign_in().go("Models")
    tab.page.reload()

    tab.sees("flagship")
    assert ADMIN_KEY not in str(tab.page.context.storage_state()) + tab.page.url
    tab.press("Sign out")
    tab.sees("Sign in to the console")
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_the_browser_refuses_to_parse_text_as_markup(tab):
    attempt = "text => { try { document.body.innerHTML = text } catch (e) { return e.name } }"

    assert tab.page.evaluate(attempt, MARKUP) == "TypeError"

    assert all("TrustedHTML" in complaint for complaint in tab.complaints)
    tab.complaints.clear()


def test_every_page_fits_a_phone_and_labels_its_controls(blank_tab, gate, user):
    user.chat(headers={"x-tallygate-trace": "long" * 50})
    tab = blank_tab.visit(gate, width=360).sign_in()
    tab.go("Overview")
    unlabelled = """[...document.querySelectorAll("input, select, textarea, button")]
        .filter(c => !c.labels.length && !c.ariaLabel && !c.innerText).length"""

    for title in tab.page.get_by_role("navigation").get_by_role("link").all_inner_texts():
        tab.go(title)
        assert tab.page.evaluate("document.documentElement.scrollWidth") == 360, title
        assert tab.page.evaluate(unlabelled) == 0, title
