"""A real OpenID provider on loopback, and a browser's part in signing in with it."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.harness.gateway import clean_environment
from tests.harness.servers import lacking

# The provider fails on the Authlib that the gateway needs, so it has an older one of its own.
ITS_AUTHLIB = Path(sys.prefix) / "identity"
CONSOLE = {"x-requested-with": "tallygate", "sec-fetch-site": "same-origin"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Identity:
    """It is at `localhost`, which a browser counts as another site than a gateway's 127.0.0.1."""

    def __init__(self, port):
        self.port, self.url = port, f"http://localhost:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def variables(self, gateway_url, **more):
        """Registers a gateway, whose secret and address the provider then insists on."""
        wanted = {"redirect_uris": [f"{gateway_url}/admin/oidc/callback"]}
        client = self.http.post("/oauth2/clients", json=wanted).raise_for_status().json()
        values = {
            "issuer": self.url,
            "client_id": client["client_id"],
            "client_secret": client["client_secret"],
            "gateway_url": gateway_url,
            "admin": "platform",
            "billing": "finance, sales team",
            "viewer": "staff",
        }
        return {f"TALLYGATE_OIDC_{name.upper()}": value for name, value in (values | more).items()}

    def next_grant(self, content, status=200):
        self.http.put("/next-grant", params={"status": status}, content=content).raise_for_status()

    def person(self, subject, **claims):
        self.http.put(f"/users/{subject}", json=claims).raise_for_status()
        return subject


@contextmanager
def identity_provider():
    if not ITS_AUTHLIB.exists():
        lacking("The OpenID provider's Authlib (make .venv/identity)")
    variables = clean_environment(PYTHONPATH=str(ITS_AUTHLIB), AUTHLIB_INSECURE_TRANSPORT="1")
    command = [sys.executable, "-P", Path(__file__).with_name("identity_server.py")]
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        try:
            yield Identity(int(process.stdout.readline()))
        finally:
            process.kill()


class Visitor:
    """Keeps a gateway's cookies, whichever of its nodes set them."""

    def __init__(self, identity):
        self.identity, self.cookies = identity, {}

    def send(self, node, method, path, headers=CONSOLE, body=None):
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        response = node.http.request(method, path, json=body, headers={"cookie": cookie} | headers)
        node.http.cookies.clear()
        for line in response.headers.get_list("set-cookie"):
            name, _, value = line.partition(";")[0].partition("=")
            self.cookies[name] = value
        return response

    def begin(self, node):
        return httpx.URL(self.send(node, "GET", "/admin/oidc/start", {}).headers["location"])

    def consent(self, url, **form):
        """The path that the provider sends the browser back to."""
        return httpx.URL(
            self.identity.http.post(url, data=form).headers["location"]
        ).raw_path.decode()

    def finish(self, node, path):
        return self.send(node, "GET", path, {"sec-fetch-site": "cross-site"})

    def sign_in(self, node, subject):
        return self.finish(node, self.consent(self.begin(node), sub=subject))

    def role(self, node):
        response = self.send(node, "GET", "/admin/v1/session")
        assert response.status_code in (200, 401), response.text
        return response.json().get("role")
