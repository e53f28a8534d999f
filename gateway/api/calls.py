"""The routes that go through the lifecycle. No framework stands in their way."""

from collections.abc import Awaitable

from gateway.dialects.base import Dialect
from gateway.dialects.chat import CHAT
from gateway.dialects.embeddings import EMBEDDINGS
from gateway.dialects.images import IMAGES
from gateway.dialects.messages import MESSAGES, MESSAGES_TO_COUNT
from gateway.dialects.responses import RESPONSES
from gateway.downstream.request import Request
from gateway.pipeline import conversations, inspection
from gateway.pipeline.caller import Caller
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.lifecycle import Work, answer, serve
from gateway.pipeline.services import Services

CALLS: dict[str, tuple[Dialect, Work]] = {
    "/v1/chat/completions": (CHAT, answer),
    "/v1/responses": (RESPONSES, conversations.respond),
    "/v1/responses/input_tokens": (RESPONSES, conversations.count_input),
    "/v1/messages": (MESSAGES, answer),
    "/v1/messages/count_tokens": (MESSAGES_TO_COUNT, inspection.count_tokens),
    "/v1/embeddings": (EMBEDDINGS, answer),
    "/v1/images/generations": (IMAGES, answer),
    "/v1/route": (CHAT, inspection.explain),
    "/v1/count_tokens": (CHAT, inspection.count_tokens),
    "/v1/compact": (CHAT, inspection.compact),
}


def call(
    services: Services, path: str, request: Request, caller: Caller | None = None
) -> Awaitable[None]:
    dialect, work = CALLS[path]
    return serve(Exchange(services, dialect, path, request), work, caller)
