"""OpenAI's Responses."""

from gateway.dialects.base import Client, Dialect, Server
from gateway.dialects.errors import openai_error
from gateway.dialects.responses.parse import parse, with_defaults
from gateway.dialects.responses.reader import ResponsesReader
from gateway.dialects.responses.render import render
from gateway.dialects.responses.writer import ResponsesWriter

RESPONSES = Dialect(
    "responses",
    Server(parse, with_defaults, ResponsesWriter, openai_error),
    Client("/responses", render, ResponsesReader, passed_headers=("openai-beta",)),
)
