"""How much fitting can add to a history, for any model. The reservation comes before it."""

import re

from catalog.schema import Quirks
from gateway.core.conversation import Foreign, Media, Message, non_text_parts, roles_of
from gateway.core.segments import by_segment
from gateway.dialects.fitting import wrap
from gateway.fitting.history.blanks import count_blanks
from gateway.fitting.history.notes import NOTE_TOKENS
from gateway.fitting.history.pairing import count_unpaired
from gateway.fitting.history.usual import is_sound
from gateway.fitting.tool_names import is_taken
from gateway.tokens.estimate import MESSAGE_FRAME

# No turn of the user first, another turn than the assistant's after a result, and a prefill.
_NOTED = re.compile(r"^s*(?![su])|t(?=[su])|a$")
_STRICTEST = Quirks(max_tool_name=64, tool_name_letter_first=True)
_NEW_NAME_TOKENS = 12  # its digest, and perhaps a first word


def most_added_tokens(messages: list[Message]) -> int:
    return _most_notes(messages) * NOTE_TOKENS + _most_for_calls(messages)


@by_segment(sum)
def _most_for_calls(messages: list[Message]) -> int:
    turns = [calls for turn in messages if turn.role == "assistant" and (calls := turn.calls)]
    calls = [call for turn in turns for call in turn]
    split = 2 * MESSAGE_FRAME * (len(calls) - len(turns))  # each call and result gets its own turn
    # Free text becomes a function's argument. That is at most a token for each added character.
    wrapped = sum(len(wrap(c.arguments)) - len(c.arguments) for c in calls if c.freeform)
    refused = {name for name in {call.name for call in calls} if not is_taken(name, _STRICTEST)}
    renamed = sum(call.name in refused for call in calls) if refused else 0
    return split + wrapped + renamed * _NEW_NAME_TOKENS


def _most_notes(messages: list[Message]) -> int:
    notes = len(_NOTED.findall(roles_of(messages)))
    if is_sound(messages):
        return notes
    notes += count_blanks(messages)
    notes += 2 * count_unpaired(messages)  # a result, and a turn of the assistant after it
    return notes + _count_placeholders(messages)


@by_segment(sum)
def _count_placeholders(messages: list[Message]) -> int:
    notes = 0
    for message in messages:
        if not message.plain and (parts := non_text_parts([message])):
            # An image of the user's counts for more than its placeholder already.
            paid = "image" if message.role == "user" else ""
            notes += sum(type(p) is Foreign or (type(p) is Media and p.kind != paid) for p in parts)
    return notes
