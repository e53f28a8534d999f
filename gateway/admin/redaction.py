"""What is left out of the answers to every role but `admin`."""

from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.responses import Response

from gateway.api.replies import reply
from gateway.core import codec
from gateway.core.conversation import Json

HIDDEN = "[hidden]"


def _request(shown: Json) -> Json:
    return shown | {"capture": None}


def _webhook(shown: Json) -> Json:
    """Many receivers have a token in their path."""
    url = urlsplit(shown["url"])
    return shown | {"url": f"{url.scheme}://{url.netloc}/{HIDDEN}"}


def _provider(shown: Json) -> Json:
    address, mark, _ = (shown["base_url"] or "").partition("?")
    return shown | {"base_url": f"{address}?{HIDDEN}"} if mark else shown


def _each(redact: Callable[[Json], Json]) -> Callable[[Json], Json]:
    return lambda page: page | {"data": list(map(redact, page["data"]))}


_REDACTIONS = {
    "GET /requests/{}": _request,
    "GET /webhooks": _each(_webhook),
    "GET /webhooks/{}": _webhook,
    "GET /providers": _each(_provider),
    "GET /providers/{}": _provider,
}


def redacted(operation: str, response: Response) -> Response:
    redact = _REDACTIONS.get(operation)
    return reply(redact(codec.decode(bytes(response.body)))) if redact else response
