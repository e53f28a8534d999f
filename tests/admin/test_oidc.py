"""Signing in against a real OpenID provider. The browser's own part is in tests/console."""

import json
import sys
import time

import httpx
import pytest

from gateway.admin.oidc.people import SignInFailed, person_of
from gateway.admin.oidc.routes import Oidc
from gateway.config.oidc import OidcSettings
from gateway.core.errors import SetupError
from tests.harness.clock import Clock
from tests.harness.gateway import ADMIN_KEY, MODELS, Gateway, error_of, eventually, run
from tests.harness.identity import CONSOLE, Visitor, identity_provider
from tests.harness.stores import start_together

pytestmark = pytest.mark.slow

PUBLIC_URL = "https://gateway.example/llm"  # behind a proxy; nothing connects to it
COOKIE = "__Host-tallygate-session"
LEAST = {
    "ISSUER": "https://id.example",
    "CLIENT_ID": "tallygate",
    "GATEWAY_URL": "https://gateway.example",
    "ADMIN": "platform",
}


class Browser(Visitor):
    def consent(self, url, **form):
        return super().consent(url, **form).removeprefix("/llm")


@pytest.fixture(scope="module")
def identity():
    with identity_provider() as identity:
        identity.person("ann", email="ann@example.com", roles=["staff", "platform"])
        identity.person("bo", email="bo@example.com", roles="sales team")
        identity.person("cy", preferred_username="Cy\nadmin", roles=["staff", 7])
        identity.person("dee", email="dee@example.com", roles=["admin", "Platform"])
        identity.person("ed", email="ed@example.com")
        yield identity


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("oidc") / "clock")


@pytest.fixture(scope="module")
def running(tmp_path_factory, shared_provider, identity, clock):
    variables = identity.variables(PUBLIC_URL) | clock.environment
    gateway = Gateway(tmp_path_factory.mktemp("oidc"), shared_provider, MODELS, **variables)
    yield gateway
    gateway.stop()
    assert "Traceback" not in gateway.log
    assert variables["TALLYGATE_OIDC_CLIENT_SECRET"] not in gateway.log


@pytest.fixture
def node(running, clock):
    clock.set(time.time())
    return running


@pytest.fixture
def browser(identity):
    return Browser(identity)


def problem_of(response):
    assert response.status_code == 303
    url = httpx.URL(response.headers["location"])
    assert str(url.copy_with(query=None)) == f"{PUBLIC_URL}/console/"
    return url.params.get("sign-in")


@pytest.mark.parametrize(
    ("subject", "role"), [("ann", "admin"), ("bo", "billing"), ("cy", "viewer")]
)
def test_the_claim_gives_the_role_and_the_role_is_enforced(node, browser, subject, role):
    assert problem_of(browser.sign_in(node, subject)) is None

    assert browser.role(node) == role
    made = browser.send(node, "PUT", "/admin/v1/plans/new", body={})
    assert made.status_code == (200 if role == "admin" else 403)
    assert browser.send(node, "GET", "/v1/me").status_code == 401


def test_the_audit_log_names_who_signed_in_and_what_they_changed(node, browser):
    browser.sign_in(node, "cy")
    browser.sign_in(node, "bo")
    browser.send(node, "PUT", "/admin/v1/users/new", body={"plan": "starter"}).raise_for_status()

    cy, bo, change = node.audit()[-3:]
    assert cy["actor"].startswith("Cy\ufffdadmin (oidc_")
    assert (bo["action"], bo["change"]) == ("sign_in", {"role": [None, "billing"]})
    assert change["actor"] == bo["actor"] == f"bo@example.com ({bo['name']}) at 127.0.0.1"


@pytest.mark.parametrize(("subject", "logged"), [("dee", "'Platform'"), ("ed", "is not among")])
def test_someone_without_a_listed_value_gets_no_session(node, browser, subject, logged):
    assert problem_of(browser.sign_in(node, subject)) == "no_role"

    assert browser.role(node) is None
    eventually(lambda: logged in node.log)


def test_the_cookies_are_guarded_and_the_database_lacks_them(node, browser):
    url = browser.begin(node)
    lines = browser.finish(node, browser.consent(url, sub="ann")).headers.get_list("set-cookie")

    assert url.params["code_challenge_method"] == "S256"
    [session] = [set(line.split("; ")[1:]) for line in lines if line.startswith(COOKIE)]
    assert session == {"HttpOnly", "Secure", "SameSite=strict", "Path=/", "Max-Age=28800"}
    stored = b"".join(path.read_bytes() for path in node.data_dir.glob("tallygate.db*"))
    assert browser.cookies[COOKIE].partition(".")[2].encode() not in stored


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"sec-fetch-site": "same-origin"},
        CONSOLE | {"sec-fetch-site": "same-site"},
        CONSOLE | {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_session_is_of_no_use_from_another_page(node, browser, headers):
    browser.sign_in(node, "ann")

    for method, path in (
        ("GET", "/admin/v1/usage"),
        ("POST", "/admin/v1/master-key/retire"),
        ("POST", "/admin/oidc/sign-out"),
    ):
        assert error_of(browser.send(node, method, path, headers)) == (403, "cross_site_request")
    assert browser.role(node) == "admin"


def test_a_key_is_judged_alone_whatever_the_cookie(node, browser):
    browser.sign_in(node, "ann")

    wrong = browser.send(node, "GET", "/admin/v1/session", CONSOLE | {"x-api-key": "wrong"})
    right = browser.send(node, "GET", "/admin/v1/session", {"x-api-key": ADMIN_KEY})
    assert (wrong.status_code, right.json()["name"]) == (401, "admin")


def test_a_session_ends_in_time_whatever_the_browser_keeps(node, browser, clock):
    clock.set(began := int(time.time()))
    browser.sign_in(node, "ann")

    clock.set(began + 8 * 3600 - 1)
    assert browser.role(node) == "admin"
    clock.set(began + 8 * 3600)
    assert browser.role(node) is None


def test_signing_out_ends_a_copy_of_the_cookie_too(node, identity, browser):
    copy, other = Browser(identity), Browser(identity)
    browser.sign_in(node, "ann")
    other.sign_in(node, "ann")
    copy.cookies = dict(browser.cookies)

    browser.send(node, "POST", "/admin/oidc/sign-out").raise_for_status()

    assert (copy.role(node), other.role(node)) == (None, "admin")
    assert node.change("DELETE", "/sessions")["ended"] >= 1
    assert other.role(node) is None


def test_one_persons_secret_does_not_open_anothers_session(node, identity, browser):
    (ann := Browser(identity)).sign_in(node, "ann")
    browser.sign_in(node, "cy")
    mixed = f"{ann.cookies[COOKIE].split('.')[0]}.{browser.cookies[COOKIE].split('.')[1]}"

    for value in (mixed, "", "x" * 4000):
        browser.cookies[COOKIE] = value
        assert browser.role(node) is None


def test_only_the_browser_that_began_can_finish_and_only_once(node, identity, browser):
    path, other = browser.consent(browser.begin(node), sub="ann"), Browser(identity)
    pending = dict(browser.cookies)

    assert problem_of(other.finish(node, path)) == "expired"
    other.begin(node)
    assert problem_of(other.finish(node, path)) == "expired"
    for damaged in ("%%%", "AAAA", "A" * 200):
        other.cookies = dict.fromkeys(pending, damaged)
        assert problem_of(other.finish(node, path)) == "expired"
    assert problem_of(browser.finish(node, path)) is None
    other.cookies = pending
    assert problem_of(other.finish(node, path)) == "refused"
    assert other.role(node) is None


def test_a_sign_in_that_is_slow_or_declined_says_so(node, browser, clock):
    url = browser.begin(node)
    declined = f"/admin/oidc/callback?error=access_denied&state={url.params['state']}"
    assert problem_of(browser.finish(node, declined)) == "denied"

    path = browser.consent(url, sub="ann")
    clock.set(time.time() + 602)
    assert problem_of(browser.finish(node, path)) == "expired"


def test_a_token_for_another_sign_in_is_refused(node, browser):
    url = browser.begin(node).copy_set_param("nonce", "another")

    assert problem_of(browser.finish(node, browser.consent(url, sub="ann"))) == "refused"


def grant_for(identity, variables, url, **more):
    """What the provider would give that client, for the sign-in that `url` begins."""
    client = variables["TALLYGATE_OIDC_CLIENT_ID"], variables["TALLYGATE_OIDC_CLIENT_SECRET"]
    url = url.copy_set_param("client_id", client[0])
    path = Browser(identity).consent(url, sub="ann")
    form = {"grant_type": "authorization_code", "redirect_uri": url.params["redirect_uri"]}
    form["code"] = httpx.URL(path).params["code"]
    answer = identity.http.post("/oauth2/token", data=form, auth=client, **more)
    return path, answer.raise_for_status().json()


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda token: token, None),
        (lambda token: token[:-12] + "A" * 12, "refused"),
        (lambda token: f"eyJhbGciOiJub25lIn0.{token.split('.')[1]}.", "refused"),  # alg: none
        (lambda token: "nonsense", "refused"),
        (lambda token: None, "refused"),
    ],
)
def test_a_token_needs_the_providers_signature(node, identity, browser, change, problem):
    path, grant = grant_for(identity, node.environment, browser.begin(node))
    token = change(grant.pop("id_token"))
    identity.next_grant(json.dumps(grant | ({"id_token": token} if token else {})))

    assert problem_of(browser.finish(node, path)) == problem


def test_a_token_for_another_client_or_from_another_issuer_is_refused(node, identity, browser):
    for variables, headers in (
        (identity.variables(PUBLIC_URL), {}),
        (node.environment, {"host": f"127.0.0.1:{identity.port}"}),  # which it signs as
    ):
        path, grant = grant_for(identity, variables, browser.begin(node), headers=headers)
        identity.next_grant(json.dumps(grant))

        assert problem_of(browser.finish(node, path)) == "refused"


@pytest.mark.parametrize("answer", [("down", 503), ("<html>", 200), ("[]", 200), ("{}", 200)])
def test_a_provider_that_fails_is_reported(node, identity, browser, answer):
    path = browser.consent(browser.begin(node), sub="ann")
    identity.next_grant(*answer)

    assert problem_of(browser.finish(node, path)) in ("unreachable", "refused")


def test_the_clients_secret_cannot_be_sent_to_a_provider(node):
    body = {"base_url": node.provider.url, "api_key_env": "TALLYGATE_OIDC_CLIENT_SECRET"}

    assert "own secrets" in node.admin("PUT", "/providers/leak", body).json()["error"]["message"]


def test_without_the_variables_it_is_off(shared_gateway):
    assert shared_gateway.http.get("/admin/oidc").json() == {"start": None, "signed_in": False}
    assert error_of(shared_gateway.http.get("/admin/oidc/start")) == (404, "not_found")


def settings_of(monkeypatch, **more):
    variables = {f"TALLYGATE_OIDC_{name}": value for name, value in (LEAST | more).items()}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return OidcSettings.read(variables.items())


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"CLIENT_ID": " "}, "CLIENT_ID: is required"),
        ({"ISSUER": "http://id.example"}, "ISSUER: must be an https"),
        ({"GATEWAY_URL": "gateway.example"}, "GATEWAY_URL: must be an http"),
        ({"ADMIN": ","}, "Nobody could sign in"),
        ({"ADMINS": "platform"}, "ADMINS is not one of"),
        ({"SESSION_HOURS": "169"}, "SESSION_HOURS"),
    ],
)
def test_a_mistake_in_the_variables_is_named(monkeypatch, more, message):
    with pytest.raises(SetupError, match=message):
        settings_of(monkeypatch, **more)


@pytest.mark.parametrize(
    ("name", "claims"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["platform"]}}),
        ("https://example.com/roles", {"https://example.com/roles": ["platform"]}),
        ("email", {"email": "platform", "email_verified": True}),
    ],
)
def test_the_claim_may_be_nested_a_url_or_a_verified_address(monkeypatch, name, claims):
    settings = settings_of(monkeypatch, ROLE_CLAIM=name)

    assert person_of({"sub": "1"} | claims, settings).values == ["platform"]
    with pytest.raises(SignInFailed):
        person_of({"sub": "1", "email": "platform", "realm_access": "platform"}, settings)


def test_without_the_extra_the_message_names_it(monkeypatch):
    settings_of(monkeypatch)
    monkeypatch.setitem(sys.modules, "authlib", None)

    with pytest.raises(SetupError, match=r"tallygate\[oidc\]"):
        Oidc.configured(services=None)


def test_incomplete_variables_stop_the_start(tmp_path):
    ended = run("serve", "--port", 0, cwd=tmp_path, TALLYGATE_OIDC_ISSUER="https://id.example")

    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1), ended.stderr
    assert "TALLYGATE_OIDC_CLIENT_ID" in ended.stderr


def test_a_session_outlasts_a_restart_with_the_role_that_the_variables_now_give(
    start, identity, browser
):
    gateway = start(**identity.variables(PUBLIC_URL))
    browser.sign_in(gateway, "ann")
    gateway.environment["TALLYGATE_OIDC_ADMIN"] = "others"

    gateway.restart()
    assert browser.role(gateway) == "viewer"

    gateway.environment["TALLYGATE_OIDC_ISSUER"] = f"http://127.0.0.1:{identity.port}"
    gateway.restart()
    assert browser.role(gateway) is None


def test_sessions_and_admin_keys_hold_on_every_node_and_worker(
    tmp_path, provider, environment, identity, browser
):
    variables = environment | identity.variables(PUBLIC_URL)
    workers = variables | {"arguments": ("--workers", "2")}
    nodes = first, second = start_together(tmp_path, provider, variables, workers)
    second.http.headers["connection"] = "close"
    try:
        browser.finish(second, browser.consent(browser.begin(first), sub="ann"))
        assert [browser.role(node) for node in nodes * 8] == ["admin"] * 16

        body = {"name": "Bo", "role": "viewer"}
        made = browser.send(first, "POST", "/admin/v1/admin-keys", body=body).json()
        headers = {"x-api-key": made["key"]}
        assert second.http.get("/admin/v1/usage", headers=headers).status_code == 200
        first.change("DELETE", f"/admin-keys/{made['id']}")
        assert second.http.get("/admin/v1/usage", headers=headers).status_code == 401

        kept = dict(browser.cookies)
        browser.send(first, "POST", "/admin/oidc/sign-out")
        browser.cookies = kept
        assert browser.role(second) is None
    finally:
        for node in nodes:
            node.stop()
