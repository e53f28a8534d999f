"""Single sign-on in a real browser, which applies its own rules to cookies."""

import pytest

from tests.console.tab import MARKUP
from tests.harness.gateway import MODELS, Gateway
from tests.harness.identity import free_port, identity_provider

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def identity():
    with identity_provider() as identity:
        identity.person("ann", email="ann@example.com", roles=["platform"])
        identity.person("cy", preferred_username=MARKUP, roles=["staff"])
        yield identity


@pytest.fixture(scope="module")
def node(tmp_path_factory, shared_provider, identity):
    port = free_port()
    variables = identity.variables(f"http://127.0.0.1:{port}")
    folder = tmp_path_factory.mktemp("sign-in")
    gateway = Gateway(folder, shared_provider, MODELS, ("--port", str(port)), **variables)
    yield gateway
    gateway.stop()


@pytest.fixture
def tab(blank_tab, node, identity):
    blank_tab.page.context.clear_cookies()
    yield blank_tab.visit(node)
    expected = (f"asked for {identity.url}/", "Failed to load resource")  # the provider has no icon
    blank_tab.complaints[:] = [c for c in blank_tab.complaints if not c.startswith(expected)]


def sign_on(tab, subject):
    tab.press("Use single sign-on", role="link")
    tab.page.locator("input[name=sub]").fill(subject)
    tab.page.keyboard.press("Enter")


def test_someone_signs_in_comes_back_to_their_page_and_signs_out(tab, node):
    tab.page.goto(f"{node.url}/console/#/models")
    sign_on(tab, "ann")

    tab.sees("flagship")
    tab.sees("ann@example.com")
    assert tab.page.url == f"{node.url}/console/#/models"
    assert tab.page.evaluate("document.cookie") == ""
    tab.page.reload()
    tab.press("Sign out")
    tab.sees("Sign in to the console")
    tab.page.reload()
    tab.sees("Sign in to the console")


def test_a_viewers_name_stays_text_and_the_playground_is_closed(tab, node):
    sign_on(tab, "cy")

    tab.sees(MARKUP)
    assert "Playground" not in tab.page.get_by_role("navigation").inner_text()
    tab.page.goto(f"{node.url}/console/#/playground")
    tab.sees("This page is for admins")


def test_someone_without_a_role_is_told_so(tab):
    sign_on(tab, "stranger")

    tab.sees("Your account has no role on this gateway")
    assert "sign-in" not in tab.page.url


def test_an_ended_session_says_so_and_keeps_a_filled_form(tab, node):
    sign_on(tab, "ann")
    tab.go("Plans")
    tab.open("Add plan")
    tab.enter({"Name": "unsaved"})
    node.change("DELETE", "/sessions")

    tab.press("Save")

    tab.sees("Sign in again in another tab")
    assert tab.field("Name").input_value() == "unsaved"
    tab.open("Cancel")
    tab.press("Discard")
    tab.page.locator("dialog form").wait_for(state="detached")
    tab.press("Models", role="link")
    tab.sees("Your session has ended, or your key was revoked")


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["another site", "another port"])
def test_another_page_cannot_use_the_session(tab, node, identity, host):
    sign_on(tab, "ann")
    tab.sees("ann@example.com")
    before = node.audit()

    tab.page.goto(f"http://{host}:{identity.port}/jwks")
    tab.page.evaluate(
        """async (url) => {
            const base = { method: "POST", credentials: "include" };
            await fetch(url, { ...base, mode: "no-cors" }).catch(() => {});
            await fetch(url, { ...base, headers: { "x-requested-with": "a" } }).catch(() => {});
        }""",
        f"{node.url}/admin/v1/master-key/retire",
    )

    assert node.audit() == before
    tab.page.goto(f"{node.url}/console/")
    tab.sees("ann@example.com")
    tab.complaints.clear()
