import asyncio
import base64
import ssl
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx
import pytest
import trustme
from standardwebhooks import Webhook

from gateway.core.tls import tls_context
from gateway.recording import webhooks
from tests.harness.authorities import trusted_by_openssl

URL = "http://127.0.0.1:9/hook?token=private"  # respx answers, so nothing is sent
SECRET = "whsec_" + base64.b64encode(b"a signing key of the tests").decode()


def send(secret=SECRET, url=URL):
    async def send_and_close():
        sender = webhooks.Sender()
        try:
            return await sender.send(url, secret, "msg_1", '{"type": "test"}')
        finally:
            await sender.close()

    return asyncio.run(send_and_close())


def test_a_message_passes_the_standard_webhooks_verifier(respx_mock):
    route = respx_mock.post(URL).respond(204)

    assert send() is None
    request = route.calls.last.request
    assert Webhook(SECRET).verify(request.content, dict(request.headers)) == {"type": "test"}
    assert request.headers["webhook-id"] == "msg_1"


@pytest.mark.parametrize("code", [307, 404, 500])
def test_any_other_status_fails_and_a_redirect_is_not_followed(respx_mock, code):
    respx_mock.post(URL).respond(code, headers={"location": "/elsewhere"})

    assert send() == f"HTTP {code}"
    assert len(respx_mock.calls) == 1


def test_a_network_error_does_not_quote_the_url(respx_mock):
    respx_mock.post(URL).side_effect = httpx.ConnectError(f"cannot reach {URL}")

    assert send() == "ConnectError"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(204)
        self.end_headers()


@pytest.mark.parametrize(
    ("is_trusted", "error"), [(True, None), (False, "SSLCertVerificationError")]
)
def test_the_machines_authorities_decide_on_a_receiver(tmp_path, monkeypatch, is_trusted, error):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    installed = (authority if is_trusted else trustme.CA()).cert_pem.bytes()
    for name, value in trusted_by_openssl(installed, tmp_path / "authorities").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(webhooks, "tls_context", tls_context.__wrapped__)  # not an earlier test's

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.handle_request, daemon=True).start()

        assert send(url=f"https://127.0.0.1:{server.server_port}/hook") == error


def test_a_receiver_that_never_answers_times_out(respx_mock, monkeypatch):
    async def never(request):
        await asyncio.Event().wait()

    monkeypatch.setattr(webhooks, "TIMEOUT_SECONDS", 0.01)
    respx_mock.post(URL).side_effect = never

    assert send() == "no answer within 0.01 s"


def test_nothing_is_sent_with_a_bad_secret(respx_mock):
    assert "base64" in send("whsec_!")
    assert not respx_mock.calls
