"""Token counts, estimated without a vocabulary."""

from collections.abc import Callable

from gateway.core import codec
from gateway.core.conversation import Call, Media, Message, Prompt, Reasoning, Text, leaves

Counter = Callable[[str], int]


def estimate_text(text: str) -> int:
    return (len(text.encode(errors="replace")) + 3) // 4


def message_tokens(message: Message, count: Counter = estimate_text) -> int:
    total = 4
    for part in leaves(message.parts):
        if isinstance(part, Text | Reasoning):
            total += count(part.text)
        elif isinstance(part, Call):
            total += count(part.name + part.arguments)
        elif isinstance(part, Media):
            total += 1000
    return total


def prompt_tokens(prompt: Prompt, count: Counter = estimate_text) -> int:
    tools = [[tool.name, tool.description, tool.schema] for tool in prompt.tools]
    total = 3 + sum(message_tokens(message, count) for message in prompt.messages)
    return total + (count(codec.encode_text(tools)) if tools else 0)
