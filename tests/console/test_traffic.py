import signal
from threading import Event

from tests.console.tab import MARKUP
from tests.harness.gateway import eventually
from tests.harness.provider import answer, call, chunk, events, status


def recorded(user, count):
    eventually(lambda: len(user.gateway.get("/requests", user=user.name)["data"]) == count)


def test_a_request_is_found_and_tells_its_reasons_attempts_and_capture(tab, gate, provider):
    gate.change("PATCH", "/models/light", {"fallbacks": ["standard"]})
    user = gate.user(capture=True)
    user.chat(model="flagship")
    user.chat(model=MARKUP)
    provider.next(status(500, {"error": {"message": MARKUP}}))
    provider.next(answer("Looking.", calls=[call("find", {"tag": "<i>"})], reasoning="Hmm."))
    tools = [{"type": "function", "function": {"name": "find"}}]
    request_id = user.chat(f"Find {MARKUP}", "light", tools=tools).headers["x-request-id"]
    recorded(user, 3)
    tab.go("Requests")
    rows = tab.page.locator("tbody tr")

    tab.enter({"User": user.name, "Status": "refused"})
    rows.nth(1).wait_for(state="detached")
    tab.sees(MARKUP)
    tab.enter({"Status": "any", "Search": request_id})
    tab.page.wait_for_url(lambda url: request_id in url and "status=" not in url)
    tab.sees("light → ")
    tab.page.reload()
    rows.get_by_role("link").click()

    tab.sees("fallback from light", within="Routing")
    tab.sees("fallback", within="Safeguards")
    tab.sees(MARKUP, within="Attempts")
    tab.sees("$0.00008", within="Tokens and cost")
    for text in (f"Find {MARKUP}", "Hmm.", "Looking.", '{"tag": "<i>"}'):
        tab.sees(text, within="Capture")


def test_a_routed_request_shows_its_candidates(tab, user):
    user.chat(headers={"x-tallygate-task": "code"})
    recorded(user, 1)
    [request] = user.gateway.get("/requests", user=user.name)["data"]
    tab.go("Requests")
    tab.enter({"Search": request["request_id"]})
    rows = tab.page.locator("tbody tr")
    rows.nth(1).wait_for(state="detached")
    rows.get_by_role("link").click()

    assert len(request["candidates"]) == 3
    for each in request["candidates"]:
        tab.sees(each["model"], within="Candidates")
        tab.sees(each["cost_usd"], within="Candidates")
    tab.sees("answered", within="Candidates")


def test_an_agent_task_is_a_waterfall_of_its_steps(tab, user):
    trace = f"fix/{MARKUP}?#%"
    for model in ("flagship", "light", "light"):
        user.chat(model=model, headers={"x-tallygate-trace": trace})
    recorded(user, 3)

    tab.go("Agent tasks")
    tab.press(trace, "link")

    tab.sees("$0.00064")
    tab.page.locator(".waterfall rect").first.wait_for()  # the list shows that cost too
    starts = [bar.bounding_box()["x"] for bar in tab.page.locator(".waterfall rect").all()]
    assert (len(set(starts)), starts) == (3, sorted(starts))


def test_the_demos_sample_traffic_fills_the_overview(blank_tab, start):
    gateway = start(None, "--demo")
    tab = blank_tab.visit(gateway).sign_in()

    tab.press("Send sample traffic")

    tab.sees("linus", within="Users near a limit")
    tab.sees("None is failing.", within="Deployments now")
    tab.front.get_by_text("By plan").click()
    tab.page.reload()  # the address has the choice
    chart = tab.page.get_by_role("group", name="Spend by plan")
    chart.press("Home")
    assert chart.get_by_role("status").inner_text().split()[-2:] == ["tiny", "$0.00"]
    with tab.page.expect_download() as saved:
        tab.press("Export CSV")
    assert "demo-flagship" in saved.value.path().read_text()


def test_a_request_that_was_settled_after_a_crash_is_shown(blank_tab, start, provider):
    gateway = start()
    provider.next(events(chunk("Once upon a time"), Event()))
    with gateway.user().stream(model="flagship") as response:
        request_id = response.headers["x-request-id"]
        gateway.restart(signal.SIGKILL)
    [row] = gateway.rows()
    tab = blank_tab.visit(gateway).sign_in()
    tab.sees("Sign out")

    tab.show(f"requests/{request_id}")

    text = tab.page.locator("main").inner_text()
    for expected in ("interrupted", f"${row['cost_usd']}", row["user"], "from the ledger"):
        assert expected in text
