"""OpenAI's Responses dialect, inbound and outbound.

It does no I/O, and may import `core`, the shared modules of `dialects`, and `chat.usage`.
"""

from gateway.dialects.base import Dialect, Inbound, Outbound
from gateway.dialects.errors import openai_error
from gateway.dialects.prefixes import History
from gateway.dialects.responses.inputs import may_cut
from gateway.dialects.responses.parse import parse, with_defaults
from gateway.dialects.responses.reader import ResponsesReader
from gateway.dialects.responses.render import render
from gateway.dialects.responses.writer import ResponsesWriter

RESPONSES = Dialect(
    "responses",
    Inbound(
        parse,
        with_defaults,
        ResponsesWriter,
        openai_error,
        history=History("input", may_cut, parse),
    ),
    Outbound("/responses", render, ResponsesReader, passed_headers=("openai-beta",)),
)
