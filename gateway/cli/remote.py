"""The one way in which commands reach a running gateway."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote

import typer

from gateway.core import codec
from gateway.core.errors import SetupError

if TYPE_CHECKING:
    from httpx import Response

DEFAULT_PORT = 4000
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
PAGE_SIZE = 1_000

Url = Annotated[str, typer.Option(envvar="TALLYGATE_URL", help="Where the gateway is.")]
Moment = Annotated[str | None, typer.Option(help="An ISO 8601 date or time.")]
Search = Annotated[
    str | None, typer.Option(help="Text to find in a name, label or metadata, ignoring case.")
]
After = Annotated[int | None, typer.Option(help="Continue a list from the cursor that it printed.")]


class Failure(Exception):
    """The gateway refused, and gave this status, or it did not answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def admin_key() -> str:
    """Not read through `Environment`: pydantic-settings is too slow to import here."""
    return os.environ.get("TALLYGATE_ADMIN_KEY", "").strip()


class Admin:
    """A client of a running gateway's admin API."""

    def __init__(self, url: str, timeout: float = 60) -> None:
        import ssl

        import httpx

        from gateway.core.tls import tls_context

        if not (key := admin_key()):
            raise SetupError(
                "Set TALLYGATE_ADMIN_KEY, in the environment or .env, to the admin key that "
                "`tallygate serve` printed at its first start."
            )
        url = url.strip().rstrip("/").removesuffix("/v1").removesuffix("/admin")
        self.url = url if "://" in url else f"http://{url}"
        try:
            # A proxy that is set for providers cannot reach this machine, and would see the key.
            self.may_use_proxy = httpx.URL(self.url).host not in ("127.0.0.1", "::1", "localhost")
        except httpx.InvalidURL as error:
            raise SetupError(f"--url: {error}") from None
        headers = {b"authorization": b"Bearer " + os.fsencode(key)}
        # Loading CA certificates is slow, so plain HTTP gets a context without any.
        is_plain = self.url.startswith("http://") and not self.may_use_proxy
        self.verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if is_plain else tls_context()
        self._http = httpx.Client(
            headers=headers, timeout=timeout, trust_env=self.may_use_proxy, verify=self.verify
        )

    @contextmanager
    def stream(
        self,
        method: str,
        path: str,
        body: Any = None,
        headers: Mapping[str, str] | None = None,
        **query: Any,
    ) -> Iterator["Response"]:
        import httpx

        try:
            with self._http.stream(
                method,
                f"{self.url}/admin/v1{path}",
                params={name: value for name, value in query.items() if value is not None},
                content=None if body is None else codec.encode(body),
                headers={"content-type": "application/json", **(headers or {})},
            ) as response:
                self._check(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
            raise Failure(_no_answer(self.url, error)) from None

    def call(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        with self.stream(method, path, body, **options) as response:
            return json.loads(response.read())

    def every(self, path: str, most: int | None = None, **query: Any) -> dict[str, Any]:
        """The pages of a list, as one."""
        found: list[Any] = []
        while True:
            size = min(most - len(found), PAGE_SIZE) if most else PAGE_SIZE
            page = self.call("GET", path, limit=size, **query)
            found += page["data"]
            query["after"] = page["next"]
            if page["next"] is None or len(found) == most:
                return {"data": found, "next": page["next"]}

    def each(self, path: str, **query: Any) -> Iterator[dict[str, Any]]:
        """The items of a list. A page is fetched when it is reached."""
        while True:
            page = self.call("GET", path, limit=PAGE_SIZE, **query)
            yield from page["data"]
            if page["next"] is None:
                return
            query["after"] = page["next"]

    def _check(self, response: "Response") -> None:
        status = response.status_code
        if not response.headers.get("x-request-id", "").startswith("req_"):
            raise Failure(f"HTTP {status} from {self.url}, and not from Tallygate. See --url.")
        if status == 401:
            raise Failure(f"TALLYGATE_ADMIN_KEY is not the admin key of {self.url}.", status)
        if not response.is_success:
            try:
                message = json.loads(response.read())["error"]["message"]
            except (ValueError, LookupError, TypeError):
                message = f"HTTP {status} from {self.url}."
            raise Failure(message, status)


def _no_answer(url: str, error: Exception) -> str:
    import httpx

    # Only a failure to connect is quoted, since another error's text may hold the key.
    cause = (isinstance(error, httpx.ConnectError) and str(error)) or type(error).__name__
    advice = "Is it serving there? See --url."
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        advice = "Use the certificate's host name in --url, and trust its issuer by SSL_CERT_FILE."
    elif url.startswith("http:") and isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
        advice = "If it serves HTTPS, give its https:// address in --url or TALLYGATE_URL."
    return f"No answer from {url} ({cause}). {advice}"


def list_or_delegate(context: typer.Context, listing: Callable[[], None]) -> None:
    """Lists the group if no subcommand is given. Otherwise passes its options to the subcommand."""
    if context.invoked_subcommand is None:
        listing()
    else:
        context.default_map = {context.invoked_subcommand: context.params}


def segment(name: str) -> str:
    return quote(name, safe="")
