"""Anthropic's Messages dialect, inbound and outbound.

It does no I/O, and may import `core` and the shared modules of `dialects`.
"""

from msgspec import structs

from gateway.dialects.base import Dialect, Inbound, Outbound
from gateway.dialects.messages.errors import anthropic_error
from gateway.dialects.messages.parse import parse, parse_uncapped, with_defaults
from gateway.dialects.messages.reader import MessagesReader
from gateway.dialects.messages.render import render
from gateway.dialects.messages.writer import MessagesWriter
from gateway.dialects.prefixes import History, is_assistants

MESSAGES = Dialect(
    "messages",
    Inbound(
        parse,
        with_defaults,
        MessagesWriter,
        anthropic_error,
        request_id_header="request-id",
        history=History("messages", is_assistants, parse),
    ),
    Outbound(
        "/messages",
        render,
        MessagesReader,
        key_header="x-api-key",
        headers={"anthropic-version": "2023-06-01"},
        passed_headers=("anthropic-version", "anthropic-beta"),
    ),
)
MESSAGES_TO_COUNT = structs.replace(
    MESSAGES, inbound=structs.replace(MESSAGES.inbound, parse=parse_uncapped, history=None)
)
