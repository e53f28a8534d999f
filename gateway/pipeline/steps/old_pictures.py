"""Drops the pictures that the gateway drew earlier, which would be billed as text."""

import re
from operator import is_

from gateway.core.conversation import Message, Part, Text, texts_by_role
from gateway.core.segments import by_segment
from gateway.core.warnings import WarningCode
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest

_OPENING = "](data:image/"
# Only the start of the data is matched, since a search of all of it would hold the GIL.
_INLINE = re.compile(
    r"\]\(data:image/\w{1,32};base64,(?:[\w+/=]{64}|[\w+/=]{1,63}(?=\)))", re.ASCII
)
MAX_PICTURES = 16  # of one text; the gateway writes one


async def drop_old_pictures(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    messages = request.prompt.messages
    if (cleaned := await context.scan(without_pictures, messages)) is not messages:
        context.warnings.add(WarningCode.HISTORY_CLEANED, "an earlier picture was left out")
        request = request.with_messages(cleaned)
    return await call_next(context, request)


def without_pictures(messages: list[Message]) -> list[Message]:
    """The same list if it has none."""
    if not _may_have_picture(messages):
        return messages
    cleaned = [_without(turn) if turn.role == "assistant" else turn for turn in messages]
    return messages if all(map(is_, cleaned, messages)) else cleaned


@by_segment(any)
def _may_have_picture(messages: list[Message]) -> bool:
    return _OPENING in "".join(texts_by_role("assistant", messages))


def _without(message: Message) -> Message:
    """Takes out those that `draw_picture` wrote. An image inside a model's own text stays."""
    parts: list[Part] = [
        _replaced(part) if type(part) is Text and part.text.startswith("![") else part
        for part in message.parts
    ]
    return message if all(map(is_, parts, message.parts)) else message.with_parts(parts)


def _replaced(part: Text) -> Text:
    text, position = part.text, 0
    kept: list[str] = []
    for _ in range(MAX_PICTURES):
        start = text.find(_OPENING, position)
        if start < 0 or not _INLINE.match(text, start) or (end := text.find(")", start)) < 0:
            break
        kept += (text[position:start], "](picture)")
        position = end + 1
    return Text("".join([*kept, text[position:]])) if kept else part
