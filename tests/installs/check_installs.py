"""`make test-installs`: installs from a wheel and from a git URL serve outside the checkout.

The file's name keeps it out of `make test`, because it downloads packages.
"""

import base64
import io
import json
import os
import re
import socket
import subprocess
import sys
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

from tests.harness import gateway as harness
from tests.harness.clouds import PROJECT, REGION, Clouds
from tests.harness.gateway import MODELS, run, streamed_text
from tests.harness.identity import Visitor, identity_provider
from tests.harness.stores import MASTER_KEY

pytestmark = pytest.mark.timeout(900)

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
CLOUDS = {
    "bedrock": (f'base_url = "$CLOUD", region = "{REGION}"', "eu.anthropic.claude-sonnet-5-5"),
    "vertex": (f'base_url = "$CLOUD/v1", project = "{PROJECT}"', "claude-sonnet-5-5"),
    "azure": ('base_url = "$CLOUD/azure/openai/v1", auth = "entra"', "gpt-4o"),
}
OCR_ROUTE = MODELS + '[routes.text]\nmodels = ["light"]\nocr = true\n'
LABELLED = "\n".join(json.dumps({"text": f"Hello, {name}", "task": "chat"}) for name in "abc")


class Install:
    """A virtual environment that has Tallygate, and nothing of the tests'."""

    def __init__(self, folder, url, *pip_options):
        self.folder, self._url, self._pip_options = folder, url, pip_options
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        self._add("tallygate")

    @contextmanager
    def with_only(self, extra):
        before = self._packages()
        self._add(f"tallygate[{extra}]")
        try:
            yield
        finally:
            if added := self._packages() - before:
                self._pip("uninstall", "--yes", *added)

    def _add(self, name):
        self._pip("install", "--no-compile", *self._pip_options, f"{name} @ {self._url}")

    def _packages(self):
        return {each["name"] for each in json.loads(self._pip("list", "--format=json"))}

    def _pip(self, *arguments):
        command = [sys.executable, "-m", "pip", "--python", self.folder / "bin/python", *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.check_output(command, cwd=self.folder, env=environment)


@pytest.fixture(scope="module", params=["wheel", "git"])
def install(request, tmp_path_factory):
    """The wheel gets the pinned dependencies. The git URL, of the last commit, gets the newest."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", folder, ROOT], check=True)
        [wheel] = folder.glob("*.whl")
        made = Install(folder / "venv", wheel.as_uri(), "-c", ROOT / "requirements-dev.txt")
    else:
        made = Install(folder / "venv", f"git+file://localhost{ROOT}")  # older pips need a host
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(harness, "TALLYGATE", str(made.folder / "bin/tallygate"))
        yield made


@pytest.fixture
def clouds():
    with closing(Clouds()) as clouds:
        yield clouds


@pytest.fixture
def collector():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(60)
        yield listener


def spans_to(collector):
    url = f"http://127.0.0.1:{collector.getsockname()[1]}"
    return {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_BSP_SCHEDULE_DELAY": "20"}


def cloud_config(name, clouds):
    settings, upstream = CLOUDS[name]
    return (
        f'providers.cloud = {{ preset = "{name}", {settings.replace("$CLOUD", clouds.url)} }}\n'
        f'models.cloud = {{ provider = "cloud", upstream = "{upstream}", '
        "price = { input = 1, output = 1 } }"
    )


def picture_of(text):
    image, file = Image.new("RGB", (360, 300), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((20, 20), text, "black", font_size=40)
    image.save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    return [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]


def train(folder):
    (folder / "rows.jsonl").write_text(LABELLED)
    return run("train", "rows.jsonl", "--out", "mine.weights", cwd=folder)


def test_a_bare_install_serves_the_demo_and_the_console(install, start):
    gateway = start(None, "--demo")
    headers = {"authorization": "Bearer " + re.search(r"API key +(\S+)", gateway.banner)[1]}
    body = harness.chat_body("Say hello.", "auto")

    answer = gateway.http.post("/v1/chat/completions", json=body, headers=headers).json()

    assert "Simulated" in answer["choices"][0]["message"]["content"]
    assert answer["usage"]["cost"] > 0
    assert gateway.metric("tallygate_requests_total") == 1
    assert len(gateway.rows()) == 1
    assert gateway.http.get("/console/").status_code == 200


def test_a_bare_install_names_each_extra_that_a_setting_needs(install, tmp_path, clouds):
    def serve(config="", **variables):
        (tmp_path / "tallygate.toml").write_text(config)
        return run("serve", "--port", 0, cwd=tmp_path, **clouds.environment(tmp_path), **variables)

    shared = {"DATABASE_URL": "postgresql:///x", "REDIS_URL": "redis://", "MASTER_KEY": MASTER_KEY}
    oidc = {"ISSUER": clouds.url, "GATEWAY_URL": clouds.url, "CLIENT_ID": "id", "ADMIN": "ops"}
    ended = {
        "postgres": serve(**{f"TALLYGATE_{name}": value for name, value in shared.items()}),
        "oidc": serve(**{f"TALLYGATE_OIDC_{name}": value for name, value in oidc.items()}),
        "prices": run("catalog", "sync", cwd=tmp_path),
        "train": train(tmp_path),
        "encoder": serve("encoder = true"),
    } | {name: serve(cloud_config(name, clouds)) for name in CLOUDS}

    for extra, result in ended.items():
        assert result.returncode == 2, result.stderr
        assert re.fullmatch(rf"tallygate: .*pip install 'tallygate\[{extra}]'\n", result.stderr)


def test_a_bare_install_serves_without_spans_or_ocr_and_says_so(install, start, collector):
    gateway = start(OCR_ROUTE, **spans_to(collector))
    user = gateway.user()

    assert streamed_text(user.chat(stream=True)) == "Hello there."
    assert "install tallygate[otel]" in gateway.log
    assert "`ocr` extra is not installed" in user.chat(picture_of("Hello"), "text").text


def serves(get, **variables):
    user = get("start")(**variables).user()
    assert user.chat().status_code == 200
    assert len(user.rows()) == 1


def serves_on_postgres(get):
    serves(get, **get("environment"))


def sends_spans(get):
    serves(get, **spans_to(get("collector")))
    with get("collector").accept()[0] as connection:
        assert connection.recv(16) == b"POST /v1/traces "
        connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n")


def reads_images(get):
    assert get("start")(OCR_ROUTE).user().chat(picture_of("Invoice 4821"), "text").is_success
    assert "Invoice 4821" in str(get("provider").last["messages"])


def trains(get):
    result = train(get("tmp_path"))
    assert "Wrote mine.weights" in result.stdout, result.stderr
    assert get("start")('classifier = "../mine.weights"' + MODELS).user().chat().is_success


def encodes(get):
    """It downloads the model, unless the hub's cache has it."""
    hub = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SSL_"))}
    user = get("start")("encoder = true" + MODELS, TALLYGATE_OFFLINE=None, **hub).user()
    harness.eventually(lambda: "encoder_skipped" not in harness.warnings_of(user.chat()), 600)


def syncs_prices(get):
    result = get("start")().cli("catalog", "sync", "--older", "--apply")
    assert "changed." in result.stdout, result.stderr


def signs_in_to_a_cloud(get):
    clouds = get("clouds")
    gateway = get("start")(
        cloud_config(get("extra"), clouds), **clouds.environment(get("tmp_path"))
    )
    assert gateway.user().chat(model="cloud").status_code == 200
    assert clouds.sign_ins.total() == 1


def signs_in_a_person(get):
    with identity_provider() as identity:
        gateway, visitor = (
            get("start")(**identity.variables("https://a.example")),
            Visitor(identity),
        )
        visitor.sign_in(gateway, identity.person("ann", roles=["platform"]))
        assert visitor.role(gateway) == "admin"


# Each takes a function that gives a fixture by its name.
CHECKS = {
    "tiktoken": serves,
    "postgres": serves_on_postgres,
    "otel": sends_spans,
    "ocr": reads_images,
    "train": trains,
    "encoder": encodes,
    "prices": syncs_prices,
    "oidc": signs_in_a_person,
    "all": reads_images,
} | dict.fromkeys(CLOUDS, signs_in_to_a_cloud)


@pytest.mark.parametrize("extra", EXTRAS)
def test_an_extra_works_alone(install, extra, request):
    with install.with_only(extra):
        CHECKS[extra](request.getfixturevalue)
