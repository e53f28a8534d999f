"""Quick checks for the usual histories, which need few of the passes or none."""

import re

from gateway.core.conversation import (
    Call,
    Message,
    Reasoning,
    Result,
    Text,
    detailed_messages,
    roles_of,
)
from gateway.core.segments import by_segment

_ALTERNATING = re.compile(r"s?u(au)*")


@by_segment(all)
def is_sound(messages: list[Message]) -> bool:
    """Whether it has no blank, attachment or item, and each call's result follows in order.

    A sound history may be missed, if it is cut between a call and its result. That only costs time.
    """
    ids: list[str] = []
    answered = 0
    for message in messages:
        parts = message.parts
        if not parts or (answered < len(ids) and message.role != "tool"):
            return False
        for part in parts:
            if type(part) is Call:
                ids.append(part.id)
            elif type(part) is Result:
                if answered == len(ids) or ids[answered] != part.call_id or not part.parts:
                    return False
                answered += 1
                for inner in part.parts:
                    if type(inner) is not Text or not inner.text or inner.text.isspace():
                        return False
            elif type(part) is Text:
                if not part.text or part.text.isspace():
                    return False
            elif type(part) is not Reasoning or part is parts[-1]:
                return False
    return answered == len(ids)


def is_plain_chat(messages: list[Message]) -> bool:
    """Whether a sound history is text that alternates and ends with the user's, as all take."""
    return bool(_ALTERNATING.fullmatch(roles_of(messages))) and not detailed_messages(messages)
