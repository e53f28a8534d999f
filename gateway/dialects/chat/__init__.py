"""OpenAI's Chat Completions."""

from gateway.dialects.base import Client, Dialect, Server
from gateway.dialects.chat.parse import parse, with_defaults
from gateway.dialects.chat.reader import ChatReader
from gateway.dialects.chat.render import render
from gateway.dialects.chat.writer import ChatWriter
from gateway.dialects.errors import openai_error

CHAT = Dialect(
    "chat",
    Server(parse, with_defaults, ChatWriter, openai_error),
    Client("/chat/completions", render, ChatReader),
)
