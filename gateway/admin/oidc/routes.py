"""`/admin/oidc`: the routes that a browser passes to sign in and out. They need no key."""

import asyncio
import base64
import hmac
import logging
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Self

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from gateway.admin.auth import Operator, operator_of_session
from gateway.admin.oidc.people import SignInFailed
from gateway.admin.oidc.sessions import Cookie, Sessions
from gateway.api.replies import reply
from gateway.config.oidc import PREFIX, OidcSettings
from gateway.core import codec
from gateway.core.errors import RequestError, SetupError
from gateway.handler.services import Services
from gateway.store import audit

if TYPE_CHECKING:
    from gateway.admin.oidc.client import OidcClient

PATH = "/admin/oidc"
PENDING_SECONDS = 600

_UNCACHED = {"cache-control": "no-store", "referrer-policy": "no-referrer"}
_PURPOSE = "a sign-in under way"  # binds the cookie's ciphertext to this use

log = logging.getLogger(__name__)


class Oidc:
    """A sign-in under way is kept in an encrypted cookie, so a stranger stores nothing here."""

    def __init__(self, settings: OidcSettings, services: Services) -> None:
        self.settings, self._services = settings, services
        self.sessions = Sessions(settings, services.blobs)
        # Lax, as the browser comes back from the provider's site.
        self._pending = Cookie("tallygate-sign-in", "lax", settings.gateway_url)
        self._loading: asyncio.Task[OidcClient] | None = None

    @classmethod
    def configured(cls, services: Services) -> Self | None:
        settings = OidcSettings.read(os.environ.items())
        if settings and not (find_spec("authlib") and find_spec("httpx2")):
            raise SetupError(f"{PREFIX}ISSUER needs an extra: pip install 'tallygate[oidc]'")
        return cls(settings, services) if settings else None

    async def start(self, request: Request) -> Response:
        url, secrets = await (await self._client()).begin()
        plain = codec.encode([time.time() + PENDING_SECONDS, secrets])
        sealed = base64.urlsafe_b64encode(self._services.keyring.encrypt(plain, _PURPOSE))
        response = RedirectResponse(url, 303, _UNCACHED)
        self._pending.write(response, sealed.decode(), PENDING_SECONDS)
        return response

    async def callback(self, request: Request) -> Response:
        secrets, query = self._secrets(request), request.query_params
        if "code" not in query:
            said = f"{query.get('error')!a:.100}, {query.get('error_description')!a:.400}"
            raise SignInFailed("denied", f"the provider said {said}")
        person = await (await self._client()).finish(query["code"], secrets)
        role = self.settings.role_of(person.values)
        assert role
        response = self.to_console()
        self._pending.clear(response)
        await self.sessions.begin(person, response)
        actor = Operator(person.name, role, person.id).actor(request)
        event = audit.Event("sign_in", "sessions", person.id, {"role": [None, role]})
        await self._services.database.write(lambda c: audit.record(c, actor, event))
        return response

    def to_console(self, query: str = "") -> Response:
        return RedirectResponse(f"{self.settings.gateway_url}/console/{query}", 303, _UNCACHED)

    def _secrets(self, request: Request) -> dict[str, str]:
        """Only the browser that began a sign-in can finish it."""
        try:
            sealed = base64.urlsafe_b64decode(self._pending.read(request))
            plain = self._services.keyring.decrypt(sealed, _PURPOSE)
        except (ValueError, SetupError):
            raise SignInFailed("expired", "this browser has begun none lately") from None
        until, secrets = msgspec.json.decode(plain, type=tuple[float, dict[str, str]])
        state = request.query_params.get("state", "")
        if time.time() > until or not hmac.compare_digest(
            state.encode(), secrets["state"].encode()
        ):
            raise SignInFailed("expired", "it is too old, or this browser began another")
        return secrets

    async def _client(self) -> "OidcClient":
        """Loaded by the first sign-in, on a thread, to keep a start quick."""

        def load() -> "OidcClient":
            from gateway.admin.oidc.client import OidcClient

            return OidcClient(self.settings, f"{self.settings.gateway_url}{PATH}/callback")

        self._loading = self._loading or asyncio.create_task(asyncio.to_thread(load))
        return await asyncio.shield(self._loading)


async def _status(request: Request) -> Response:
    oidc: Oidc | None = request.app.state.oidc
    start = oidc and f"{oidc.settings.gateway_url}{PATH}/start"
    return reply({"start": start, "signed_in": bool(await operator_of_session(request))})


async def _sign_out(request: Request) -> Response:
    response = reply({"signed_in": False})
    if oidc := request.app.state.oidc:
        await oidc.sessions.end(request, response)
    return response


async def _serve(
    step: Callable[[Oidc, Request], Awaitable[Response]], request: Request
) -> Response:
    oidc: Oidc | None = request.app.state.oidc
    if oidc is None:
        raise RequestError(404, "not_found", f"OIDC sign-in is off, as {PREFIX}ISSUER is not set.")
    try:
        return await step(oidc, request)
    except SignInFailed as failure:
        log.warning("A sign-in failed: %s", failure)
        return oidc.to_console(f"?sign-in={failure.problem}")


ROUTES = [
    Route(PATH, _status),
    Route(f"{PATH}/start", partial(_serve, Oidc.start)),
    Route(f"{PATH}/callback", partial(_serve, Oidc.callback)),
    Route(f"{PATH}/sign-out", _sign_out, methods=["POST"]),
]
