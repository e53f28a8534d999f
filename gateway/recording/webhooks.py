"""Sending one webhook message, signed as Standard Webhooks specifies."""

import asyncio
import base64
import hmac
import time
from importlib import import_module
from typing import TYPE_CHECKING

from gateway.config.values import signing_key
from gateway.core.errors import root_cause
from gateway.core.late_imports import ANYIO_BACKEND
from gateway.core.tls import tls_context

if TYPE_CHECKING:
    import httpx

TIMEOUT_SECONDS = 10


class Sender:
    """Posts messages on one shared httpx client."""

    def __init__(self) -> None:
        self._client: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def send(self, url: str, secret: str, message_id: str, body: str) -> str | None:
        """What went wrong, if anything. It never quotes the URL, which may hold a token."""
        try:
            headers = _headers(signing_key(secret), message_id, body)
        except ValueError as error:
            return f"its secret {error}"
        try:
            client = await self._open()
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                client.stream("POST", url, content=body, headers=headers) as response,
            ):
                return None if response.is_success else f"HTTP {response.status_code}"
        except TimeoutError:
            return f"no answer within {TIMEOUT_SECONDS} s"
        except Exception as error:  # a bad address or proxy raises more than httpx's own kinds
            return root_cause(error)

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()

    async def _open(self) -> "httpx.AsyncClient":
        async with self._opening:
            # In a thread: the import and the certificates would delay every request.
            self._client = self._client or await asyncio.to_thread(_new_client)
        return self._client


def _new_client() -> "httpx.AsyncClient":
    import httpx

    import_module(ANYIO_BACKEND)
    # Each webhook's calls are bounded already, and a bound on all would let one delay the rest.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
    return httpx.AsyncClient(
        verify=tls_context(), timeout=None, limits=limits, headers={"user-agent": "tallygate"}
    )


def _headers(key: bytes, message_id: str, body: str) -> dict[str, str]:
    now = str(int(time.time()))
    signature = hmac.digest(key, f"{message_id}.{now}.{body}".encode(), "sha256")
    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
