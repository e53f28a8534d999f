"""OpenAI's Chat Completions dialect, inbound and outbound.

It does no I/O, and may import `core`, `catalog` and the shared modules of `dialects`.
"""

from gateway.dialects.base import Dialect, Inbound, Outbound
from gateway.dialects.chat.lookalikes import decode
from gateway.dialects.chat.parse import parse, with_defaults
from gateway.dialects.chat.reader import ChatReader
from gateway.dialects.chat.render import render
from gateway.dialects.chat.writer import ChatWriter
from gateway.dialects.errors import openai_error
from gateway.dialects.prefixes import History, is_assistants

CHAT = Dialect(
    "chat",
    Inbound(
        parse,
        with_defaults,
        ChatWriter,
        openai_error,
        decode,
        history=History("messages", is_assistants, parse),
    ),
    Outbound("/chat/completions", render, ChatReader),
)
