"""The headers of an ASGI request."""

from collections.abc import Sequence

from starlette.types import Scope

Headers = dict[str, str]  # names are in lower case

TAGS = "x-tallygate-tags"  # a list, unlike the others of its prefix

# These are not lists, so a repeat replaces the value: a proxy's line comes after its client's.
_KEYS = ("authorization", "x-api-key", "api-key")
_SINGLE = (*_KEYS, "x-tallygate-", "anthropic-version", "content-", "origin")


def headers_of(scope: Scope, end_user_headers: Sequence[str] = ()) -> Headers:
    """Repeated lines are joined with commas (RFC 9110, section 5.3)."""
    lines = scope["headers"]
    try:
        pairs = [(name.decode(), value.decode()) for name, value in lines]
    except UnicodeError:  # Python's own clients send Latin-1
        pairs = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in lines]
    headers = dict(pairs)
    if len(headers) == len(pairs):
        return headers
    lists: dict[str, list[str]] = {}
    for name, value in pairs:
        if name == TAGS or not (name.startswith(_SINGLE) or name in end_user_headers):
            lists.setdefault(name, []).append(value)
    return headers | {name: ", ".join(values) for name, values in lists.items()}


def end_user_header(headers: Headers, end_user_headers: Sequence[str]) -> str | None:
    """The first header that names an end user."""
    return next(filter(headers.get, ("x-tallygate-user", *end_user_headers)), None)
