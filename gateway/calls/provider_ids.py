"""The id by which a provider knows a call, to check its invoice or to ask its support."""

from collections.abc import Mapping

from gateway.core.conversation import Json

MAX_ID_BYTES = 200

# OpenAI and those that follow it, Anthropic, Bedrock, and Azure.
_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")


def id_in_headers(headers: Mapping[str, str]) -> str | None:
    for name in _HEADERS:
        if name in headers and (found := _as_id(headers[name])):
            return found
    return None


def id_in_answer(source: Json) -> str | None:
    """For a provider that sends no such header. A stream's first event may wrap the answer."""
    answer = source.get("message") or source.get("response")
    return _as_id((answer if type(answer) is dict else source).get("id"))


def _as_id(value: object) -> str | None:
    """Anything else is no id. A user's own provider could send it, and Postgres refuses a NUL."""
    if type(value) is str and len(value) <= MAX_ID_BYTES and value.isascii():
        return value if value and value.isprintable() else None
    return None
