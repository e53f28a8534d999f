"""The guide that goes to production, on loopback and with a certificate of its own."""

import re
import shlex
from functools import partial

from tests.docs.pages import DOCUMENTED_URL, example, run_script
from tests.harness.gateway import User
from tests.harness.provider import answer, status

GUIDE = "docs/guides/production.md"
CERTIFY = """openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
    -subj /CN=gateway -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out fullchain.pem
"""


def test_a_server_is_set_up_checked_and_backed_up(start, provider, tmp_path):
    folder = tmp_path / "gateway"
    folder.mkdir()
    config = example(GUIDE, "production-config")
    address = f'base_url = "{provider.url}/v1"\ndialect = "chat"\napi_key_env'
    (folder / "tallygate.toml").write_text(config.replace("api_key_env", address))
    run_script("", folder, "umask 022\n" + example(GUIDE, "secrets") + CERTIFY + "mkdir later")
    # A mask left in the terminal would pass through sudo, and close /opt/tallygate to the service.
    assert [(folder / name).stat().st_mode & 0o777 for name in (".env", "later")] == [0o600, 0o755]
    _, _, *options = shlex.split(example(GUIDE, "serve").replace("0.0.0.0", "127.0.0.1"))
    gateway = start(None, *options, TALLYGATE_ADMIN_KEY=None)
    trust = dict.fromkeys(("SSL_CERT_FILE", "CURL_CA_BUNDLE"), "fullchain.pem")
    shell = partial(run_script, gateway.url, folder, TALLYGATE_ADMIN_KEY=None, **trust)

    assert "retire" not in shell("tallygate check 2>&1 >/dev/null")
    provider.always(status(200, {"data": [{"id": "gpt-6.1-terra"}, {"id": "gpt-6-luna"}]}))
    shell(example(GUIDE, "checks").replace("https://llm.example.com:4000", DOCUMENTED_URL))
    key = re.search(r"^tg-\S+", shell(example(GUIDE, "hand-out")), re.MULTILINE)[0]

    provider.always(answer())
    provider.always(status(503, {}), "gpt-6.1-terra")
    reply = User(gateway, "storefront", {"key": key, "id": None}).chat(model="gpt-6.1-terra")
    assert (reply.url.scheme, reply.json()["model"]) == ("https", "gpt-6-luna")

    first_key = {"key": re.search(r"API key +(\S+)", gateway.banner)[1], "id": None}
    assert User(gateway, "starter", first_key).chat().status_code == 401

    shell(example(GUIDE, "daily-backup"))
    assert len(list(folder.glob("backup-*.db"))) == 1
    assert not (gateway.data_dir / "master.key").exists()
