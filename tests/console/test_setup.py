"""From an empty gateway to an answer, and the pages that say what is wrong on the way."""

import socket

import pytest

from tests.cli.doctor.servers import CONFIG, Server
from tests.console.tab import MARKUP
from tests.harness.gateway import PROVIDER_KEY, eventually
from tests.harness.provider import answer, status
from tests.harness.strict import serve

pytestmark = pytest.mark.slow


def listing(*ids):
    """Only below /v1, as a real server has it."""
    found = status(200, {"data": [{"id": each} for each in ids]})

    def script(request, body):
        if request.path.endswith("/v1/chat/completions"):
            return answer("A **routed** answer.")(request, body)
        is_list = request.path.endswith("/v1/models")
        return (found if is_list else status(404, b"404: Not Found"))(request, body)

    return script


def test_a_wrong_path_names_the_url_and_is_mended_from_the_test(tab, gate, provider):
    gate.change("PATCH", "/providers/mock", {"base_url": provider.url})
    provider.always(listing("light"))
    tab.go("Providers")

    tab.open("Test")

    assert f"{provider.url} answers, but has no list" in tab.front.inner_text()
    tab.press("Use that URL")
    tab.sees(f"{provider.url}/v1 answers.")


def test_a_closed_port_is_explained_beside_the_base_url(tab, gate):
    with socket.socket() as unused:  # it is bound and does not listen, so connections are refused
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        gate.change("PATCH", "/providers/mock", {"base_url": url})
        tab.go("Providers")
        tab.open("Test")

    assert f"Nothing listens at {url}." in tab.front.inner_text()
    tab.press("Edit provider")
    label, message = tab.error()
    assert label == "Base URL" and url in message


def test_the_models_that_a_test_finds_are_added_from_there(tab, gate, provider):
    gate.change("PATCH", "/providers/mock", {"preset": "deepseek"})
    provider.always(listing("deepseek-v4-pro", "light", MARKUP, "novel"))
    tab.go("Providers")
    tab.open("Test")

    assert tab.front.get_by_role("button", name="Add light").count() == 0
    assert tab.front.get_by_role("button", name="Add ").count() == 3
    tab.press("Add deepseek-v4-pro")
    tab.open("Add novel")
    tab.enter({"Input": "1", "Output": "2"})
    tab.save()

    eventually(lambda: tab.front.get_by_text("added", exact=True).count() == 3)
    assert gate.get("/models/deepseek-v4-pro")["pricing"]["follows_catalog"]
    assert gate.get("/models/novel")["provider"] == "mock"


def test_a_first_start_leads_to_a_routed_answer(blank_tab, start, provider):
    gateway = start(None)
    provider.always(listing("deepseek-v4-pro"))
    tab = blank_tab.visit(gateway).sign_in()
    tab.press("Get started", "link")

    tab.open("Add provider")
    address = {"Base URL": f"{provider.url}/v1", "API key": PROVIDER_KEY}
    tab.enter({"Name": "deepseek", "Preset": "deepseek"} | address)
    tab.save()
    tab.page.get_by_role("dialog", name="Test of deepseek").wait_for()
    tab.press("Add deepseek-v4-pro")
    tab.sees("The gateway has 1 model.")
    tab.press("Close")
    tab.open("Make another key")
    tab.press("Done")
    tab.press("Ask auto")

    tab.sees("auto chose deepseek-v4-pro, and starter was charged")
    assert [row["user"] for row in gateway.rows()] == ["starter"]
    tab.press("See why it was chosen", "link")
    tab.page.wait_for_url("**/requests/req_*")


def test_deployments_and_aliases_are_listed_and_a_name_is_looked_up(tab, gate):
    further = [{"provider": "mock", "upstream": "b", "weight": 3, "price": {"output": 7}}]
    gate.change("PATCH", "/models/light", {"deployments": further, "aliases": ["gpt-*", MARKUP]})
    tab.go("Models")

    tab.press("Deployments", "link")
    row = tab.page.get_by_role("row").filter(has_text="75%").inner_text()
    assert "light" in row and "$7.00" in row
    tab.press("Aliases", "link")
    tab.sees(MARKUP)
    for name, said in (("gpt-x", "light serves it, by an alias with a wildcard"), ("x", "404")):
        tab.enter({"A name that a client sends": name})
        tab.press("Look up")
        tab.sees(said, within="Try a name")


def test_a_discovered_model_is_listed_and_can_be_kept(tab, gate, provider):
    provider.always(listing("tiny-1b"))
    gate.configure('providers.lab = { preset = "vllm", base_url = "$URL", expose = "discovered" }')
    tab.page.goto(f"{gate.url}/console/#/models?view=discovered")

    tab.sees("tiny-1b")
    tab.press("Keep")

    tab.sees("Nothing discovered")
    assert gate.get("/models/tiny-1b")["origin"] == "api"


def test_the_doctor_finds_a_fault_and_its_fix_is_applied(tab, gate, provider):
    gate.configure(CONFIG)
    gate.change("PATCH", "/models/m", {"features": ["json"], "aliases": ["light"]})
    server = Server()
    serve(provider, server, server.script)
    tab.go("Doctor")
    tab.sees("light is the name of a model", within="Settings without effect")

    tab.enter({"Model": "m"})
    tab.open("Check")
    assert not provider.seen
    tab.press("Run checks")

    tab.sees("undeclared")
    tab.press("Apply to m")
    tab.sees("Saved m.")
    assert "tools" in gate.get("/models/m")["features"]
