"""The flags for TLS and for trusted proxies."""

import re
import ssl

import httpx
import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.harness.authorities import trusted_by_openssl
from tests.harness.gateway import ADMIN_KEY, MODELS, chat_body, run, streamed_text


@pytest.fixture
def files(tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    issued.private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    authority.private_key_pem.write_to_path(tmp_path / "other.pem")
    encrypted = serialization.load_pem_private_key(
        issued.private_key_pem.bytes(), None
    ).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"canary"),
    )
    (tmp_path / "encrypted.pem").write_bytes(encrypted)
    return tmp_path


def test_https_serves_a_stream_and_the_commands(start, files):
    flags = ("--ssl-certfile", files / "cert.pem", "--ssl-keyfile", files / "encrypted.pem")
    gateway = start(MODELS, *flags, TALLYGATE_SSL_KEYFILE_PASSWORD="canary")

    assert gateway.url.startswith("https://")
    assert streamed_text(gateway.user().chat(stream=True)) == "Hello there."
    listed = run("models", "--url", gateway.url, cwd=files, SSL_CERT_FILE=str(files / "ca.pem"))
    assert "flagship" in listed.stdout
    with pytest.raises(httpx.TransportError):
        gateway.http.get(f"http://127.0.0.1:{gateway.port}/healthz")
    assert gateway.stop() == 0 and "Traceback" not in gateway.log


def test_a_command_says_why_it_cannot_reach_https(start, files):
    gateway = start(MODELS, "--ssl-certfile", files / "both.pem")

    def failure(url, **variables):
        return run("models", "--url", f"{url}:{gateway.port}", cwd=files, **variables).stderr

    assert "If it serves HTTPS" in failure("http://127.0.0.1")
    assert re.search("local issuer.*SSL_CERT_FILE", failure("https://127.0.0.1"))
    assert "Hostname mismatch" in failure("https://localhost", SSL_CERT_FILE=str(files / "ca.pem"))


def test_a_command_trusts_what_openssl_trusts_on_this_machine(start, files):
    gateway = start(MODELS, "--ssl-certfile", files / "both.pem")
    system = trusted_by_openssl((files / "ca.pem").read_bytes(), files / "authorities")

    assert "flagship" in run("models", "--url", gateway.url, cwd=files, **system).stdout


def test_the_demo_works_over_https(start, files):
    gateway = start(None, "--demo", "--ssl-certfile", files / "both.pem")
    headers = {"x-api-key": re.search(r"API key +(\S+)", gateway.banner)[1]}
    trust = ssl.create_default_context(cafile=files / "ca.pem")

    with httpx.Client(base_url=gateway.url, headers=headers, verify=trust, trust_env=False) as http:
        response = http.post("/v1/chat/completions", json=chat_body("Hi", "auto"))

    assert "Simulated" in response.json()["choices"][0]["message"]["content"]
    assert gateway.stop() == 0


@pytest.mark.parametrize(
    ("flags", "password", "message"),
    [
        ("--ssl-keyfile key.pem", None, "--ssl-keyfile needs --ssl-certfile"),
        ("--ssl-certfile absent.pem", None, "--ssl-certfile: absent.pem cannot be read"),
        ("--ssl-certfile cert.pem --ssl-keyfile .", None, "--ssl-keyfile: . cannot be read"),
        ("--ssl-certfile cert.pem", None, "a certificate and its private key"),
        ("--ssl-certfile key.pem --ssl-keyfile cert.pem", None, "in PEM format"),
        ("--ssl-certfile cert.pem --ssl-keyfile other.pem", None, "does not belong"),
        ("--ssl-certfile cert.pem --ssl-keyfile encrypted.pem", None, "SSL_KEYFILE_PASSWORD"),
        ("--ssl-certfile cert.pem --ssl-keyfile encrypted.pem", "canary2", "SSL_KEYFILE_PASSWORD"),
        ("--forwarded-allow-ips 10.0.0.1,nginx", None, "--forwarded-allow-ips: 'nginx'"),
    ],
)
@pytest.mark.slow
def test_a_bad_flag_stops_the_start_with_one_line(files, flags, password, message):
    ended = run(
        "serve", "--port", 0, *flags.split(), cwd=files, TALLYGATE_SSL_KEYFILE_PASSWORD=password
    )

    assert ended.returncode == 2 and message in ended.stderr
    assert ended.stderr.count("\n") == 1 and "canary" not in ended.stderr


def actor(gateway, address, forwarded):
    """Who the audit log names for a change that is sent from `address`."""
    headers = {"x-api-key": ADMIN_KEY, "x-forwarded-for": forwarded}
    with httpx.Client(transport=httpx.HTTPTransport(local_address=address)) as http:
        url = f"{gateway.url}/admin/v1/plans/from-{address}"
        http.put(url, json={}, headers=headers).raise_for_status()
    return gateway.audit()[-1]["actor"]


def test_by_default_only_a_proxy_on_loopback_is_trusted(start):
    gateway = start()

    assert actor(gateway, "127.0.0.1", "192.0.2.1, 192.0.2.2") == "admin at 192.0.2.2"
    assert actor(gateway, "127.0.0.2", "192.0.2.1") == "admin at 127.0.0.2"


def test_the_flag_replaces_the_trusted_proxies(start):
    gateway = start(MODELS, "--forwarded-allow-ips", "127.0.0.2, 10.0.0.0/8")

    assert actor(gateway, "127.0.0.2", "192.0.2.1, 10.1.2.3") == "admin at 192.0.2.1"
    assert actor(gateway, "127.0.0.1", "192.0.2.1") == "admin at 127.0.0.1"
