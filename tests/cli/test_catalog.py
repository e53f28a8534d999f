import json

from tests.harness.gateway import run
from tests.harness.provider import status

CONFIG = """
providers.x = { preset = "xai", base_url = "$URL" }
models.plain = { provider = "x", upstream = "grok-4.3" }
models.pinned = { provider = "x", upstream = "grok-4.3", price = { input = 7 } }
"""


def source(day):
    model = {"id": "grok-4.3", "last_updated": day, "cost": {"input": 100, "output": 200}}
    return {"xai": {"id": "xai", "models": {"grok-4.3": model}}}


def test_a_sync_changes_nothing_until_applied_and_never_an_override(start, provider):
    gateway = start(CONFIG)
    user = gateway.user()
    (gateway.folder / "api.json").write_text(json.dumps(source("2099-01-01")))

    def prices():
        listed = {model.id: model for model in user.openai.models.list()}
        return [(listed[n].price["input"], listed[n].price["output"]) for n in ("plain", "pinned")]

    before = prices()
    assert "1 model would change" in gateway.cli("catalog", "sync", "api.json").stdout
    assert prices() == before

    assert gateway.cli("catalog", "sync", "api.json", "--apply").returncode == 0
    assert prices() == [(100, 200), (7, 200)]


def test_a_url_with_older_figures_changes_nothing_unasked(provider, tmp_path):
    provider.always(status(200, source("2020-01-01")))

    done = run("catalog", "sync", provider.url, "--json", cwd=tmp_path, TALLYGATE_ADMIN_KEY=None)

    assert (json.loads(done.stdout)["changes"], json.loads(done.stdout)["older"]) == ([], 1)


def test_a_source_that_cannot_be_read_is_named(provider, tmp_path):
    provider.always(status(404))

    done = run("catalog", "sync", provider.url, cwd=tmp_path)

    assert done.returncode and provider.url in done.stderr and "Traceback" not in done.stderr
