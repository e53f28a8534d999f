"""The files of the console and the portal. They hold no data and need no key."""

from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import Message, Receive, Scope, Send

from gateway.core.late_imports import ANYIO_BACKEND, import_in_thread

PATH = "/console"
PORTAL = "/portal"

_STATIC = Path(__file__).with_name("static")
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",  # so the browser refuses to parse any string as markup
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",  # an upgrade must not mix old modules with new ones
}


class _Files(StaticFiles):
    """Static files, with the security headers."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_ranges_in_chunks(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if headers.get("content-type", "").startswith("multipart/byteranges"):
                    del headers["content-length"]
            await send(message)

        await import_in_thread(ANYIO_BACKEND)
        await super().__call__(scope, receive, send_ranges_in_chunks)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        if path.endswith(".js"):  # Windows may map it to text/plain, which no browser runs
            response.headers["content-type"] = "text/javascript; charset=utf-8"
        return response


class _PortalFiles(_Files):
    """The same modules under another page, so that a proxy can hide the console and not this."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        if path.lower().endswith(".html"):
            raise HTTPException(404)
        return await super().get_response("portal.html" if path == "." else path, scope)


ROUTES: list[BaseRoute] = [
    # Relative, as are the page's own links, so that it works under a proxy's prefix.
    Route(PATH, RedirectResponse(f".{PATH}/")),
    Mount(PATH, _Files(directory=_STATIC, html=True)),
    Route(PORTAL, RedirectResponse(f".{PORTAL}/")),
    Mount(PORTAL, _PortalFiles(directory=_STATIC)),
]
