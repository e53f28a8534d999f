"""Sessions: a random cookie, and a blob that every worker and node can read.

The blob is found by a digest of the cookie, so a copy of the database signs nobody in. It holds the
claim's values and not a role, so a change to the variables applies to sessions that exist.
"""

import re
import secrets
import time
from typing import Literal
from urllib.parse import urlsplit

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from gateway.admin.oidc.people import Person
from gateway.config.oidc import OidcSettings
from gateway.core.errors import RequestError, StoreUnavailable
from gateway.core.warnings import Warnings
from gateway.store.blobs import SESSIONS, BlobStore

# A page of another origin cannot send this without a preflight, which the admin API never grants.
GUARD_HEADER = "x-requested-with"


class Cookie:
    """One of the gateway's cookies, which no script can read."""

    def __init__(self, name: str, same_site: Literal["lax", "strict"], gateway_url: str) -> None:
        self._secure = urlsplit(gateway_url).scheme == "https"
        # With the prefix, a browser refuses one of this name from a neighbouring host.
        self._name = f"__Host-{name}" if self._secure else name
        self._same_site: Literal["lax", "strict"] = same_site

    def read(self, request: Request) -> str:
        return request.cookies.get(self._name, "")

    def write(self, response: Response, value: str, seconds: int) -> None:
        response.set_cookie(
            self._name, value, seconds, secure=self._secure, httponly=True, samesite=self._same_site
        )

    def clear(self, response: Response) -> None:
        self.write(response, "", 0)


class _Session(msgspec.Struct):
    person: Person
    began: float
    grantor: list[str]


class Sessions:
    """Begins, finds and ends the sessions of those who signed in."""

    def __init__(self, settings: OidcSettings, blobs: BlobStore) -> None:
        self._settings, self._blobs = settings, blobs
        self._seconds = round(settings.session_hours * 3600)
        self._grantor = [settings.issuer, settings.client_id, settings.role_claim]
        self._cookie = Cookie("tallygate-session", "strict", settings.gateway_url)

    async def begin(self, person: Person, response: Response) -> None:
        secret, session = secrets.token_hex(32), _Session(person, time.time(), self._grantor)
        if why := await self._blobs.put(SESSIONS, _owner(person.id), {secret: session}, Warnings()):
            raise StoreUnavailable(why)
        self._cookie.write(response, f"{person.id}.{secret}", self._seconds)

    async def person(self, request: Request) -> Person | None:
        if not (named := self._named_by(request)):
            return None
        owner, secret = named
        if not (stored := await self._blobs.get(SESSIONS, owner, [secret])):
            return None
        session = msgspec.convert(stored[secret], _Session)
        is_live = time.time() < session.began + self._seconds and session.grantor == self._grantor
        return session.person if is_live else None

    async def end(self, request: Request, response: Response) -> None:
        if named := self._named_by(request):
            await self._blobs.delete(SESSIONS, named[0], [named[1]])
            self._cookie.clear(response)

    def _named_by(self, request: Request) -> tuple[str, str] | None:
        """The owner and the name of the cookie's blob. Every use of the cookie passes here."""
        found = re.fullmatch(r"(oidc_[0-9a-f]{16})\.([0-9a-f]{64})", self._cookie.read(request))
        if not found:
            return None
        # `SameSite` alone would trust another port, and every host of the same domain.
        site = request.headers.get("sec-fetch-site", "same-origin")
        if site != "same-origin" or GUARD_HEADER not in request.headers:
            message = "A session works only from the console's own pages. Send an admin key."
            raise RequestError(403, "cross_site_request", message)
        return _owner(found[1]), found[2]


def _owner(person_id: str) -> str:
    """Each person has a share of the store, under a name that no user can have."""
    return f"({person_id})"
