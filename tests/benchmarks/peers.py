"""The gateways under test, each a process in front of the same mock provider."""

import asyncio
import ctypes
import fcntl
import json
import os
import resource
import secrets
import shutil
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import trustme

from tests.benchmarks import load
from tests.harness.gateway import ADMIN_KEY, TALLYGATE, clean_environment, eventually

ROOT = Path(__file__).parents[2]

_LIBC = ctypes.CDLL(None)


def isolate():
    """Start again in a network namespace that has loopback alone: a peer binds every address."""
    if "BENCH_ISOLATED" not in os.environ:
        os.environ["BENCH_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", "--map-root-user", "--net", *sys.orig_argv])
    with socket.socket() as handle:
        fcntl.ioctl(handle, 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # SIOCSIFFLAGS: up
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def tree(process):
    root = psutil.Process(process.pid)
    return [root, *root.children(recursive=True)]


def cpu_seconds(pid):
    """User and system time. The process's own clock is exact, while /proc counts in 10 ms."""
    clock = ctypes.c_int()
    if error := _LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)


class Peer:
    path, model, keys, environment = "/v1/chat/completions", "mock", ("bench-key",), {}
    python_path = ROOT
    translates = restores_reasoning = False
    provider_dialects, answer_headers = ("chat", "messages"), {}
    tls = authority = None  # of one that serves TLS: a client's context, and the file it trusts

    def __init__(self, provider=None):
        self.provider, self.port, self.name = provider, free_port(), type(self).__name__
        if provider and provider.authority:
            self.environment = self.environment | {"SSL_CERT_FILE": str(provider.authority)}

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}/v1"

    @property
    def paths(self):
        """Of each dialect that it can serve from its provider."""
        paths = {"chat": self.path, "messages": "/v1/messages", "responses": "/v1/responses"}
        own = (self.provider or self).dialect
        return paths if self.translates else {own: paths[own]}

    def key_of(self, user):
        return self.keys[user % len(self.keys)]

    @contextmanager
    def installed(self):
        with tempfile.TemporaryDirectory(prefix="tallygate-bench-") as folder:
            self.folder, self.process = Path(folder), None
            try:
                self.set_up()
                yield self
            finally:
                self.stop()

    def set_up(self):
        pass

    def launch(self):
        with open(self.folder / "out", "w") as out, open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                cwd=self.folder,
                env=clean_environment(PYTHONPATH=str(self.python_path), **self.environment),
                stdout=out,
                stderr=log,
            )

    async def start(self):
        """Seconds from a launch to the first right answer."""
        began = time.perf_counter()
        self.launch()
        while not (self.is_up() and (await load.send(self, load.plain(), 1, each=1)).seconds):
            log = (self.folder / "log").read_text()
            assert self.process.poll() is None and "fault in the gateway" not in log, log
            assert time.perf_counter() - began < 180, f"{self.name} gives no right answer"
            await asyncio.sleep(0.01)
        return time.perf_counter() - began

    def is_up(self):
        return True

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()

    def cpu_seconds(self):
        return sum(cpu_seconds(process.pid) for process in tree(self.process))

    def megabytes(self):
        return sum(process.memory_info().rss for process in tree(self.process)) / 1e6

    async def reconnect(self, connections):
        """Its connections to the provider may have expired while the others were measured."""
        await load.send_checked(self, load.slow(), connections, each=1)

    async def cpu_each(self, body, connections, **how):
        """CPU seconds for each right answer."""
        before = self.cpu_seconds()
        outcome = await load.send_checked(self, body, connections, **how)
        return (self.cpu_seconds() - before) / len(outcome.seconds)


class Direct(Peer):
    dialect = "chat"

    def command(self):
        return [sys.executable, "-m", "tests.benchmarks.mock", self.port]


class ReasoningModel(Peer):
    def __init__(self, dialect="chat"):
        super().__init__()
        self.dialect = dialect

    def set_up(self):
        authority, self.authority = trustme.CA(), self.folder / "authority.pem"
        authority.cert_pem.write_to_path(self.authority)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self.tls = ssl.create_default_context(cafile=self.authority)

    def command(self):
        return [sys.executable, "-m", "tests.benchmarks.agent_provider", self.port, "server.pem"]


class Tallygate(Peer):
    """As users run it: a key, `auto`, two limits, safeguards, the ledger, logs and metrics."""

    model = "auto"
    translates = restores_reasoning = True

    def __init__(self, provider, models=9, users=1, checkout=None):
        super().__init__(provider)
        self.models, self.users, self.program = models, users, TALLYGATE
        if checkout:
            self.name, self.program = checkout.name, checkout / ".venv/bin/tallygate"
            self.python_path = checkout

    def command(self):
        return [self.program, "serve", "--config", "config.toml", "--port", self.port]

    def set_up(self):
        config = f"""
            [providers.mock]
            base_url = "{self.provider.url}"
            api_key = "provider-key"
            dialect = "{self.provider.dialect}"
            [plans.paid]
            limits = [
              {{ window = "month", usd = 900_000, then = "downgrade", to = "light" }},
              {{ window = "month", usd = 1_000_000, then = "block" }},
            ]
        """
        for number in range(self.models):
            config += f"""
                [models.m{number}]
                provider = "mock"
                tier = "{("light", "standard", "flagship")[number % 3]}"
                input = ["text", "image"]
                features = ["tools", "json", "reasoning"]
                context_window = 10_000_000
                max_output = 8_000
                price = {{ input = {1 + number}, output = {4 + number} }}
            """
        config += "".join(f'[users.u{n}]\nplan = "paid"\n' for n in range(self.users))
        (self.folder / "config.toml").write_text(config)
        self.launch()
        banner = self.folder / "out"
        eventually(lambda: self.process.poll() or "Base URL" in banner.read_text(), 90)
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with self.admin() as admin:
            self.keys = [admin.post(f"/users/u{n}/keys").json()["key"] for n in range(self.users)]
        self.stop()

    def admin(self):
        url, headers = f"http://127.0.0.1:{self.port}/admin/v1", {"x-api-key": ADMIN_KEY}
        return httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60)


class LiteLLM(Peer):
    program = ROOT / ".venv-litellm/bin/litellm"
    translates, provider_dialects, settings = True, ("chat",), {}
    keys = (f"sk-{secrets.token_hex(32)}",)
    environment = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": keys[0]}

    def command(self):
        kind, url = "openai", self.provider.url
        if self.provider.dialect == "messages":
            kind, url = "anthropic", url.removesuffix("/v1")
        elif self.provider.tls:
            kind = "custom_openai"  # to `openai` it would send Messages and Responses as Responses
        model = {"model": f"{kind}/mock", "api_base": url, "api_key": "provider-key"}
        config = {"model_list": [{"model_name": "mock", "litellm_params": model}]} | self.settings
        (self.folder / "config.yaml").write_text(json.dumps(config))
        where = ["--host", "127.0.0.1", "--port", self.port]
        return [self.program, "--config", "config.yaml", *where, "--telemetry", "False"]


class LiteLLMRust(LiteLLM):
    """Its Rust server answers Messages from a provider of Messages. Python does all the rest."""

    program = ROOT / ".venv-litellm-rust/bin/litellm"
    provider_dialects, answer_headers = ("messages",), {"x-litellm-gateway": "rust"}
    environment = LiteLLM.environment | {"LITELLM_RUST_FIRST": "true"}
    settings = {"general_settings": {"master_key": "os.environ/LITELLM_MASTER_KEY"}}


class TensorZero(Peer):
    provider_dialects = ("chat",)
    program = ROOT / ".venv-tensorzero/bin/python"
    path, model = "/openai/v1/chat/completions", "tensorzero::model_name::mock"

    def command(self):
        (self.folder / "config.toml").write_text(f"""
            [gateway]
            disable_pseudonymous_usage_analytics = true
            observability.enabled = false
            [models.mock]
            routing = ["mock"]
            [models.mock.providers.mock]
            type = "openai"
            model_name = "mock"
            api_base = "{self.provider.url}"
            api_key_location = "none"
        """)
        script = """if True:
            import pathlib, signal
            from tensorzero.tensorzero import _start_http_gateway
            gateway = _start_http_gateway(
                config_file="config.toml", clickhouse_url=None, postgres_url=None,
                valkey_url=None, async_setup=False,
            )
            pathlib.Path("url").write_text(gateway.base_url)
            signal.pause()
        """
        (self.folder / "url").unlink(missing_ok=True)  # of an earlier start
        return [self.program, "-c", script]

    def is_up(self):
        url = self.folder / "url"
        self.port = url.exists() and httpx.URL(url.read_text()).port
        return bool(self.port)


class Nginx(Peer):
    program = Path(shutil.which("nginx") or "/usr/sbin/nginx")

    def command(self):
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scheme = httpx.URL(self.provider.url).scheme
        (self.folder / "nginx.conf").write_text(f"""
            user root; daemon off; master_process off; pid nginx.pid; error_log stderr;
            events {{ worker_connections 16000; }}
            http {{
              access_log off; keepalive_requests 100000000;
              client_max_body_size 64m; client_body_buffer_size 1m;
              {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
              upstream mock {{ server 127.0.0.1:{self.provider.port}; keepalive 256; }}
              server {{
                listen 127.0.0.1:{self.port};
                location / {{
                  proxy_pass {scheme}://mock; proxy_http_version 1.1;
                  proxy_set_header Connection ""; proxy_buffering off;
                }}
              }}
            }}
        """)
        return [self.program, "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]
