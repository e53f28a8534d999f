"""Keeps one provider's encrypted items, such as search results or a compaction, from another."""

from gateway.core.conversation import Foreign, Message, Part, Text
from gateway.core.issuers import all_sealed_parts, is_unreadable
from gateway.core.warnings import WarningCode, Warnings
from gateway.fitting.history.items import items_as_text
from gateway.fitting.history.notes import with_leaves


def without_unreadable_items(
    messages: list[Message], provider: str, presumed_issuer: str, warnings: Warnings
) -> list[Message]:
    unreadable = {
        id(part): part
        for part in all_sealed_parts(messages)
        if type(part) is Foreign and is_unreadable(part, provider, presumed_issuer)
    }
    if not unreadable:
        return messages
    # A provider refuses a server's call that has lost its result.
    calls = {part.source.get("tool_use_id") for part in unreadable.values() if _is_result(part)}

    def fit(part: Part) -> Part:
        if type(part) is not Foreign:
            return _without_citations(warnings, part)
        call = part.source.get("id")
        goes = id(part) in unreadable or (type(call) is str and call in calls)
        return items_as_text([part], warnings)[0] if goes else part

    return [with_leaves(each, fit) if each.role == "assistant" else each for each in messages]


def _is_result(part: Foreign) -> bool:
    return type(part.source.get("tool_use_id")) is str


def _without_citations(warnings: Warnings, part: Part) -> Part:
    """Those of search results point into them with an encrypted index."""
    source = part.source if type(part) is Text else None
    citations = source.get("citations") if source else None
    if not (source and type(citations) is list and any(map(_is_encrypted, citations))):
        return part
    assert type(part) is Text
    warnings.add(WarningCode.CONTENT_DROPPED, "the citations of another provider's search")
    return Text(part.text, {field: source[field] for field in source if field != "citations"})


def _is_encrypted(citation: object) -> bool:
    return type(citation) is dict and "encrypted_index" in citation
