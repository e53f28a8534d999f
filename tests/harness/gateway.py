"""The real `tallygate serve` process, driven from outside."""

import itertools
import json
import os
import re
import signal
import subprocess
import sys
import time
import tomllib
from decimal import Decimal
from pathlib import Path

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

TALLYGATE = str(Path(sys.executable).with_name("tallygate"))
ADMIN_KEY = "admin-key-of-the-tests"
PROVIDER_KEY = "canary-4417"

# $URL stands for the scripted provider's base URL.
MODELS = f"""
[providers.mock]
base_url = "$URL"
api_key = "{PROVIDER_KEY}"

[models.light]
provider = "mock"
tier = "light"
features = ["tools", "json"]
context_window = 8_000
max_output = 4_000
price = {{ input = 1, cached_input = 0.1, output = 2 }}

[models.standard]
provider = "mock"
tier = "standard"
input = ["text", "image"]
features = ["tools", "json"]
context_window = 100_000
max_output = 4_000
price = {{ input = 3, output = 10 }}

[models.flagship]
provider = "mock"
tier = "flagship"
input = ["text", "image", "file"]
features = ["tools", "json", "reasoning"]
context_window = 200_000
max_output = 32_000
price = {{ input = 10, cached_input = 1, output = 100 }}
"""

_serial = itertools.count(1)


def eventually(probe, seconds=20):
    """The first true value that `probe` gives. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r}"
        time.sleep(0.02)
    return value


def clean_environment(**more):
    """None of this machine's keys or proxies. A value of None leaves a variable out."""
    kept = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    given = kept | {"TALLYGATE_OFFLINE": "1", "TALLYGATE_ADMIN_KEY": ADMIN_KEY} | more
    return {name: value for name, value in given.items() if value is not None}


def run(*arguments, cwd=None, input=None, **environment):
    return subprocess.run(
        [TALLYGATE, *map(str, arguments)],
        cwd=cwd,
        env=clean_environment(**environment),
        input=input,
        capture_output=True,
        text=True,
        timeout=120,
    )


def sse_events(response):
    """The JSON of each event of a stream that was read whole."""
    lines = response.content.splitlines()
    return [json.loads(line[6:]) for line in lines if line.startswith(b"data: {")]


def streamed_text(response):
    choices = [choice for event in sse_events(response) for choice in event.get("choices", ())]
    return "".join(choice["delta"].get("content") or "" for choice in choices)


def warnings_of(response):
    codes = set(filter(None, response.headers.get("x-tallygate-warning", "").split(",")))
    late = (event.get("tallygate", {}).get("warnings", ()) for event in sse_events(response))
    return codes.union(*late)


def error_of(response):
    return response.status_code, response.json()["error"]["code"]


class Gateway:
    def __init__(self, folder, provider, config=None, arguments=(), **environment):
        self._naming_models = set()
        self.folder, self.provider = Path(folder), provider
        self.folder.mkdir(exist_ok=True)
        self.data_dir = self.folder / "data"
        self.environment = environment
        self.arguments = list(arguments)
        self.port = 0
        self._usual = []  # the models of MODELS, as the admin API shows them
        if config is not None:
            self.write_config(config)
            self.arguments += ["--config", "config.toml"]
        self.start()

    def _unname_models(self):
        """Plans and users stay, and would keep the models and routes that they name from going."""
        for path in list(self._naming_models):
            listed = {"models": None} if path.startswith("/plans/") else {}
            self.admin("PATCH", path, {"limits": None} | listed)
        self._naming_models.clear()

    def write_config(self, text):
        (self.folder / "config.toml").write_text(text.replace("$URL", f"{self.provider.url}/v1"))

    def start(self):
        command = [TALLYGATE, "serve", "--data-dir", "data", "--port", str(self.port)]
        with open(self.folder / "out", "w") as out, open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                command + self.arguments,
                cwd=self.folder,
                env=clean_environment(**self.environment),
                stdout=out,
                stderr=log,
            )
        eventually(lambda: "Base URL" in self.banner or self.process.poll() is not None, 90)
        assert self.process.poll() is None, self.log
        self.url, port = re.search(r"(https?://\S+:(\d+))/v1", self.banner).groups()
        self.port = int(port)
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        code = self.process.wait(90)
        self.http.close()
        return code

    def restart(self, how=signal.SIGTERM):
        self.stop(how)
        self.start()

    @property
    def banner(self):
        return (self.folder / "out").read_text()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def logged(self, response):
        """The log line of a response's request."""
        mark = f'"request_id":"{response.headers["x-request-id"]}"'
        [line] = eventually(lambda: [line for line in self.log.splitlines() if mark in line])
        return json.loads(line)

    def admin(self, method, path, body=None, **params):
        if method != "POST" and path.startswith(("/plans/", "/users/")) and "'models'" in str(body):
            self._naming_models.add(path)
        headers = {"authorization": f"Bearer {ADMIN_KEY}"}
        url = f"/admin/v1{path}"
        return self.http.request(method, url, json=body, params=params or None, headers=headers)

    def get(self, path, **params):
        return self.admin("GET", path, **params).raise_for_status().json()

    def audit(self):
        """Every page, since a shared gateway's log is long and the newest events are last."""
        events = []
        while page := self.get("/audit", after=events[-1]["id"] if events else 0, limit=1000)[
            "data"
        ]:
            events += page
        return events

    def change(self, method, path, body=None):
        response = self.admin(method, path, body)
        assert response.status_code == 200, response.text
        return response.json()

    def cli(self, *arguments, input=None):
        return run(*arguments, cwd=self.folder, input=input, TALLYGATE_URL=self.url)

    def configure(self, text):
        """Put the entries of some TOML through the admin API."""
        url = f"{self.provider.url}/{next(_serial)}/v1"  # a new address has a clean record
        document = tomllib.loads(text.replace("$URL", url))
        for kind in ("providers", "models", "plans", "routes", "users", "webhooks"):
            for name, body in document.get(kind, {}).items():
                self.change("PUT", f"/{kind}/{name}", body)

    def clear(self):
        self._unname_models()
        for kind in ("webhooks", "routes", "models", "providers"):
            self._remove(kind, self._entries(kind))

    def reset(self):
        """Have MODELS and nothing else. Changes are slow, so its models stay if none changed."""
        self._unname_models()
        models = self._entries("models")
        if not self._usual or any(model not in models for model in self._usual):
            self.clear()
            self.configure(MODELS)
            self._usual = self._entries("models")
            return
        for kind in ("webhooks", "routes"):
            self._remove(kind, self._entries(kind))
        self._remove("models", [model for model in models if model not in self._usual])
        self._remove("providers", [p for p in self._entries("providers") if p["name"] != "mock"])
        # The provider, at a new address. A PUT keeps the headers unless it names them.
        self.configure(MODELS.partition("[models.")[0] + "headers = {}")

    def _entries(self, kind):
        entries = self.get(f"/{kind}", limit=1000)["data"]
        return [entry for entry in entries if entry["origin"] != "discovered"]

    def _remove(self, kind, entries):
        paths = [f"/{kind}/{entry['name']}" for entry in entries]
        while paths:
            # One entry may be in use by another, which goes in the same round.
            left = [path for path in paths if not self.admin("DELETE", path).is_success]
            assert left != paths
            paths = left

    def user(self, *limits, key=None, account=None, **plan):
        """A new user, on a new plan with these limits."""
        name = f"user{next(_serial)}"
        self.change("PUT", f"/plans/{name}", {"limits": list(limits)} | plan)
        self.change("PUT", f"/users/{name}", {"plan": name} | (account or {}))
        return self.key(name, **key or {})

    def key(self, user, **options):
        return User(self, user, self.change("POST", f"/users/{user}/keys", options))

    def rows(self, **params):
        rows, page = [], {"next": 0}
        while page["next"] is not None:
            page = self.get("/usage", limit=1000, after=page["next"], **params)
            rows += page["data"]
        return rows

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        text = self.http.get("/metrics", headers={"authorization": f"Bearer {ADMIN_KEY}"}).text
        samples = (s for family in text_string_to_metric_families(text) for s in family.samples)
        chosen = (s for s in samples if s.name == name and labels.items() <= s.labels.items())
        return sum(Decimal(repr(sample.value)) for sample in chosen)


class User:
    def __init__(self, gateway, name, made):
        self.gateway, self.name, self.key, self.key_id = gateway, name, made["key"], made["id"]
        self.headers = {"authorization": f"Bearer {self.key}"}

    @property
    def openai(self):
        url, http = (
            f"{self.gateway.url}/v1",
            openai.DefaultHttpxClient(trust_env=False, verify=False),
        )
        return openai.OpenAI(base_url=url, api_key=self.key, max_retries=0, http_client=http)

    def request(self, method, path, body=None, headers=None):
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        headers = self.headers | (headers or {})
        return self.gateway.http.request(method, path, content=content, headers=headers)

    def chat(self, said="Hello!", model="auto", headers=None, path="/v1/chat/completions", **more):
        """`said` is the user's text, or all the messages."""
        return self.request("POST", path, chat_body(said, model, **more), headers)

    def stream(self, said="Hello!", model="auto", headers=None, **more):
        """A context manager for reading a stream as it comes."""
        body, headers = chat_body(said, model, stream=True, **more), self.headers | (headers or {})
        return self.gateway.http.stream("POST", "/v1/chat/completions", json=body, headers=headers)

    def me(self):
        return self.request("GET", "/v1/me").json()

    def rows(self):
        return self.gateway.rows(user=self.name)

    def spent(self):
        return sum(Decimal(row["cost_usd"]) for row in self.rows())


def chat_body(said, model, **more):
    messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
    return {"model": model, "messages": messages} | more
