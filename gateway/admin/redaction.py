"""What is left out of the answers to every role but `admin`."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response

from gateway.api.replies import reply
from gateway.core import codec
from gateway.core.conversation import Json

HIDDEN = "[hidden]"

_QUERY = re.compile(r"(://[^\s?]*\?)\S+")
_SERVERS_WORDS = re.compile(r"(?s)(?<=gave no list of models: ).*?(?=\.( Its last list .*)?\Z)")


def _request(shown: Json) -> Json:
    """A provider's own words can quote a prompt, part of a key, or the operator's account."""
    attempts = [each | {"error": each.get("error") and HIDDEN} for each in shown["attempts"]]
    return shown | {"attempts": attempts}


def _request_in_full(shown: Json) -> Json:
    return _request(shown) | {"capture": None}


def _deployment(shown: Json) -> Json:
    last = shown["last_failure"]
    return shown | {"last_failure": last and last | {"cause": HIDDEN}}


def _webhook(shown: Json) -> Json:
    """Many receivers have a token in their path."""
    url = urlsplit(shown["url"])
    return shown | {"url": f"{url.scheme}://{url.netloc}/{HIDDEN}"}


def _without_queries(value: Any) -> Any:
    """A base URL may have a key in its query, and messages quote base URLs."""
    if type(value) is dict:
        return {key: _without_queries(each) for key, each in value.items()}
    if type(value) is list:
        return list(map(_without_queries, value))
    return _QUERY.sub(rf"\1{HIDDEN}", value) if type(value) is str else value


def _notice(shown: Json) -> Json:
    return shown | {"message": _SERVERS_WORDS.sub(HIDDEN, _without_queries(shown["message"]), 1)}


def _each(redact: Callable[[Json], Json]) -> Callable[[Json], Json]:
    return lambda page: page | {"data": list(map(redact, page["data"]))}


REDACTIONS: dict[str, Callable[[Json], Json]] = {
    "GET /requests": _each(_request),
    "GET /requests/{}": _request_in_full,
    "GET /health/deployments": _each(_deployment),
    "GET /webhooks": _each(_webhook),
    "GET /webhooks/{}": _webhook,
    "GET /providers": _without_queries,
    "GET /providers/{}": _without_queries,
    "GET /catalog/notices": _each(_notice),
}


def redacted(operation: str, response: Response) -> Response:
    """Without its ETag, which could confirm a guess at what is hidden, and serves only writes."""
    redact = REDACTIONS.get(operation)
    return reply(redact(codec.decode(bytes(response.body)))) if redact else response
