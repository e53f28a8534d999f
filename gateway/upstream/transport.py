"""How a request reaches a provider. `calls` knows providers' HTTP only through these types."""

from collections.abc import Callable, Mapping
from typing import Protocol

from msgspec import Struct

from gateway.config.models import Provider

_BETAS = "anthropic-beta"


class UpstreamRequest(Struct, frozen=True):
    """One POST to a provider, or a GET if it has no body."""

    provider: Provider
    path: str  # below the provider's base URL
    headers: dict[str, str]
    body: bytes | None
    token: str = ""  # from signing in; it is kept out of whatever the provider sends back

    @classmethod
    def to(
        cls, provider: Provider, path: str, headers: dict[str, str], body: bytes | None
    ) -> "UpstreamRequest":
        """With the provider's own `headers`, which win. Betas are a list, so those add up."""
        if not provider.spec.headers:
            return cls(provider, path, headers, body)
        own = {name.lower(): value for name, value in provider.spec.headers.items()}
        if _BETAS in own and _BETAS in headers:
            betas = map(str.strip, f"{own[_BETAS]},{headers[_BETAS]}".split(","))
            own[_BETAS] = ",".join(dict.fromkeys(betas))
        return cls(provider, path, headers | own, body)

    def with_headers(self, more: dict[str, str]) -> "UpstreamRequest":
        return UpstreamRequest(self.provider, self.path, self.headers | more, self.body)

    def with_credentials(self, headers: dict[str, str], token: str) -> "UpstreamRequest":
        return UpstreamRequest(self.provider, self.path, self.headers | headers, self.body, token)


class UpstreamResponse(Protocol):
    """A response whose head has arrived. Reading it raises `Failure` if it breaks."""

    @property
    def status(self) -> int: ...

    @property
    def headers(self) -> Mapping[str, str]: ...

    @property
    def ended(self) -> bool:
        """The whole body has been read."""

    async def read(self) -> bytes:
        """Whatever has arrived; empty at the end."""

    async def offer(self, take: Callable[[bytes], bool]) -> bool:
        """Call `take` with each small piece as it arrives, outside any task, while it returns True.

        Returns True if `take` stopped it, and False if what comes next is for `read`.
        """

    async def read_all(self) -> bytes: ...

    def close(self) -> None:
        """Closing before the end drops the connection, which cancels the provider's work."""


class Transport(Protocol):
    """Sends requests to providers. It follows no redirect and keeps no cookie."""

    async def send(
        self,
        request: UpstreamRequest,
        connect_seconds: float,
        new_connection: bool = False,
        on_connected: Callable[[], None] = lambda: None,
    ) -> UpstreamResponse:
        """Sends at most once, after `on_connected`. Raises `Failure` if no response begins."""

    async def close(self) -> None: ...
