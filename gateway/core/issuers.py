"""Sealed parts: the signed or encrypted ones, which only the provider that issued them can read."""

from gateway.core.conversation import Foreign, Json, Message, Part, Reasoning
from gateway.core.segments import by_segment, concatenated

_ENCRYPTED = ("encrypted_content", "encrypted_stdout")


def sealed_names(part: Part) -> list[str]:
    """What a sealed part is known by when a client returns it, surest first. Empty for others.

    A stream may encrypt one item anew each time that it repeats it, so its id is a name too.
    """
    if type(part) is Reasoning and part.signature:
        token, source = part.signature.token, part.signature.data
    elif type(part) is Foreign:
        token, source = _token(part.source), part.source
    else:
        return []
    if not token:
        return []
    return [token, f"id {source['id']}"] if type(source.get("id")) is str else [token]


def sealed_parts(message: Message) -> list[Reasoning | Foreign]:
    if message.role != "assistant" or message.plain:
        return []
    parts = message.parts
    return [part for part in parts if isinstance(part, Reasoning | Foreign) and sealed_names(part)]


@by_segment(concatenated)
def all_sealed_parts(messages: list[Message]) -> list[Reasoning | Foreign]:
    return [part for message in messages for part in sealed_parts(message)]


def is_unreadable(part: Reasoning | Foreign, provider: str, presumed_issuer: str) -> bool:
    issuer = part.issuer or (presumed_issuer if presumed_issuer and sealed_names(part) else "")
    return issuer not in ("", provider)


def _token(source: Json) -> str:
    """An item's own, or that of its first result."""
    content = source.get("content")
    inner = content[0] if type(content) is list and content else content
    for parent in (source, inner if type(inner) is dict else {}):
        for field in _ENCRYPTED:
            if type(token := parent.get(field)) is str and token:
                return token
    return ""
