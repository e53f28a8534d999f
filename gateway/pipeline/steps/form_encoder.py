"""Loads the library that encodes a form, since rendering would import it on the event loop."""

from gateway.core.late_imports import import_in_thread
from gateway.handler.answer import AnswerStream
from gateway.handler.base import Handler
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest


async def load_form_encoder(
    context: RequestContext, request: ModelRequest, call_next: Handler
) -> AnswerStream:
    await import_in_thread("urllib3")
    return await call_next(context, request)
