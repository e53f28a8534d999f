"""Which models can take an image, a file, or an item that only one dialect has.

Routing rules a model out for one in the latest turn. For an earlier one it only prefers another
model, and `fitting` puts text in its place.
"""

from typing import NamedTuple

from catalog.schema import DialectName
from gateway.config.models import Model
from gateway.core.conversation import Foreign, Media, Message, Part, non_text_parts
from gateway.core.segments import with_segments_of
from gateway.tokens.media import inline

PDF = "application/pdf"

# Text says all that these do, so every model can take them.
_READABLE = ("tool_reference", "tool_addition", "tool_removal", "search_result")
# Any other item or media type counts as one, so that a prompt has few distinct needs.
_CLIPS = ("video", "video_url", "audio_url")
_TYPES = (PDF, *(f"image/{name}" for name in ("png", "jpeg", "gif", "webp", "heic", "heif")))


class Need(NamedTuple):
    """What one part asks of a model."""

    kind: str  # a modality, or "item"
    form: str = ""  # "link", "file_id", "text", a media type, or "other"; empty if not known


Needs = dict[Need, str]  # with the field of the first item that has it


def latest_turn(messages: list[Message]) -> int:
    """Where it begins: at the user's last message, or at the results that end the prompt.

    A message before that which got no answer is an earlier turn. It may be the one that was
    refused, and a client does not take that back.
    """
    at = max(len(messages) - 1, 0)
    while at and messages[at].role in ("system", "assistant"):
        at -= 1
    while at and messages[at - 1].role == "tool":
        source = messages[at].source  # in Messages, results and text come in one message
        together = source is not None and source is messages[at - 1].source
        if messages[at].role != "tool" and not together:
            break
        at -= 1
    return at


def needs_by_turn(messages: list[Message]) -> tuple[Needs, Needs]:
    """Those of the latest turn, and those of the earlier ones."""
    if not non_text_parts(messages):
        return {}, {}
    at = latest_turn(messages)
    return needs_of(messages[at:]), needs_of(with_segments_of(messages, messages[:at]))


def needs_of(messages: list[Message]) -> Needs:
    needs: Needs = {}
    for part in non_text_parts(messages):
        if need := need_of(part):
            needs.setdefault(need, part.field if type(part) is Foreign else "")
    return needs


def need_of(part: Part) -> Need | None:
    if type(part) is Foreign:
        kind = part.source.get("type")
        return None if kind in _READABLE else Need("item", kind if kind in _CLIPS else "")
    if type(part) is not Media:
        return None
    if part.file_id:
        return Need(part.kind, "file_id")
    if not (data := inline(part.url)):
        return Need(part.kind, "link" if part.url.startswith("http") else "")
    if part.kind == "file" and data.type.startswith("text/"):
        return Need("file", "text")
    media_type = data.type.replace("/jpg", "/jpeg")
    return Need(part.kind, media_type if media_type in _TYPES else "other")


def is_document(need: Need, model: Model) -> bool:
    """Whether it is a PDF in the place of an image, which this model takes only as a file."""
    if need != ("image", PDF):
        return False
    return "file" in model.abilities or PDF not in model.quirks.image_types


def why_unmet(need: Need, model: Model, dialect: DialectName, field: str = "") -> str | None:
    """Why the model certainly cannot be sent such a part, by a client of this dialect."""
    kind, form = need
    native = model.dialect == dialect
    if kind == "item":
        return None if native else f"cannot be sent `{field}`"
    kind = "file" if is_document(need, model) else kind
    if kind not in model.abilities or (kind == "audio" and model.dialect == "messages"):
        return f"lacks {kind} support"
    if form == "file_id" and not native and (dialect, model.dialect) != ("chat", "responses"):
        return "cannot be sent another provider's file id"
    if (kind, form, model.dialect) == ("file", "link", "chat") and not native:
        return "cannot be sent a file by its URL"
    if (kind, form) == ("image", "link") and not model.quirks.image_links:
        return "cannot be sent an image by its URL"
    return None


def is_doubtful(need: Need, model: Model) -> bool:
    """Whether the provider may well refuse it. In the latest turn, that is left to the provider."""
    kind, form = need
    if kind == "item":
        return not takes_all_items(model) and form not in model.quirks.unknown_items
    if (kind, form, model.dialect) == ("file", "link", "chat"):
        return not (model.quirks.file_links or model.provider.is_custom)
    if form in ("", "link", "file_id", PDF) or model.provider.is_custom:
        return False
    if kind == "file":
        return form != "text" and model.dialect != "responses"
    return kind == "image" and form not in model.quirks.image_types


def takes_all_items(model: Model) -> bool:
    """Whether it has all the blocks and items of its dialect, as that dialect's maker does."""
    return model.dialect in model.quirks.unknown_items
