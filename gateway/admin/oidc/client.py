"""The authorization code flow with PKCE. Authlib makes its requests and checks its tokens."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth

from gateway.admin.oidc.people import Person, SignInFailed, claim_of, person_of
from gateway.config.oidc import OidcSettings

TIMEOUT_SECONDS = 10
MAX_AT_ONCE = 32  # anyone can begin a sign-in, and each holds a connection to the provider


class OidcClient:
    """This gateway as a client of the identity provider."""

    def __init__(self, settings: OidcSettings, callback: str) -> None:
        self._settings, self._callback, self._running = settings, callback, 0
        self._provider: Any = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(["openid", *settings.scopes.split()])),
                "code_challenge_method": "S256",
                "timeout": TIMEOUT_SECONDS,
                "verify": httpx2.create_ssl_context(),  # or each call would load the roots again
            },
        )

    async def begin(self) -> tuple[str, dict[str, str]]:
        """Where to send the browser, and the secrets that `finish` needs."""
        with self._calling():
            secrets = await self._provider.create_authorization_url(self._callback)
        return secrets.pop("url"), secrets

    async def finish(self, code: str, secrets: dict[str, str]) -> Person:
        with self._calling():
            token = await self._provider.fetch_access_token(
                self._callback, code=code, code_verifier=secrets["code_verifier"]
            )
            claims = token["userinfo"] = await self._provider.parse_id_token(
                token, secrets["nonce"]
            )
            if claims is None:
                raise SignInFailed("refused", "the provider gave no ID token")
            # Some providers keep their ID tokens small.
            is_lacking = claim_of(claims, self._settings.role_claim) is None
            if is_lacking and "userinfo_endpoint" in self._provider.server_metadata:
                claims = {**claims, **await self._provider.userinfo(token=token)}
        return person_of(claims, self._settings)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        if self._running >= MAX_AT_ONCE:
            raise SignInFailed("busy", f"{MAX_AT_ONCE} others are waiting for the provider")
        self._running += 1
        try:
            yield
        except AuthlibBaseError as error:
            raise SignInFailed("refused", f"{error!s:.500}") from None
        except (httpx2.HTTPError, ValueError, RuntimeError) as error:  # no JSON, or no endpoint
            detail = f"{self._settings.issuer} gave no usable answer: {error!r:.500}"
            raise SignInFailed("unreachable", detail) from None
        finally:
            self._running -= 1
