"""What came of one call, and what can be wrong with it."""

import re
from typing import Literal
from urllib.parse import unquote

import httpx
from msgspec import Struct, field

from gateway.core import codec
from gateway.core.answer import Event, Finish, assemble
from gateway.core.conversation import Json, Message, Prompt, Reasoning
from gateway.core.errors import BadAnswer
from gateway.core.usage import Usage
from gateway.core.warnings import Warnings
from gateway.dialects.base import read_frame
from gateway.dialects.chat.reader import ChatReader
from gateway.dialects.sse import EventSplitter

FaultKind = Literal[
    "refused",  # with a 4xx
    "broken",  # with a 5xx, as local servers refuse what their template cannot render
    "unjudged",  # out of reach, throttled or cut short, which says nothing of what it can do
    "not_seen",  # it answered, but what the check looks for did not show
    "no_usage",
    "cap_ignored",
    "think_tags",
    "truncated",
    "wrong_answer",
]


_ABOUT_THE_ACCOUNT = re.compile("its key was not accepted|its account")  # the gateway's words


class Fault(Exception):
    """Why a check did not pass."""

    def __init__(self, kind: FaultKind, message: str, size: int = 0) -> None:
        super().__init__(message)
        self.kind, self.message = kind, message
        self.size = size  # of a truncated prompt: the tokens that the provider kept

    @property
    def is_error(self) -> bool:
        return self.kind in ("refused", "broken")

    @property
    def is_conclusive(self) -> bool:
        return self.kind not in ("unjudged", "not_seen")


class Reply(Struct, kw_only=True):
    """The gateway's response to one call."""

    request_id: str
    status: int
    warnings: dict[str, str]  # each code with its detail
    error: Json | None = None
    message: Message = field(default_factory=lambda: Message("assistant", []))
    finish: str | None = None
    usage: Usage = field(default_factory=Usage)
    vectors: list[list[float]] = []
    retry_after: int = 0  # seconds
    was_retried: bool = False

    @property
    def fault_kind(self) -> FaultKind:
        """Of its error."""
        if self.status in (503, 504) or _ABOUT_THE_ACCOUNT.search(str(self.error)):
            return "unjudged"
        return "refused" if 400 <= self.status < 500 else "broken"

    @property
    def is_capped_by_limit(self) -> bool:
        """The warning `output_capped` is also given when the cap is the model's own maximum."""
        return "tokens for the limit" in self.warnings.get("output_capped", "")

    @property
    def has_answer(self) -> bool:
        return bool(self.message.text.strip() or self.message.calls)

    @property
    def reasoned(self) -> bool:
        return bool(self.usage.reasoning) or Reasoning in map(type, self.message.parts)


def read_reply(response: httpx.Response) -> Reply:
    headers = response.headers
    codes = filter(None, headers.get("x-tallygate-warning", "").split(","))
    written = unquote(headers.get("x-tallygate-warning-detail", "")).split("; ")
    details = dict(each.partition(": ")[::2] for each in written)
    reply = Reply(
        request_id=headers.get("x-request-id", ""),
        status=response.status_code,
        retry_after=int(headers.get("retry-after", 0)),
        warnings={code: details.get(code, "") for code in codes},
    )
    try:
        _read_body(reply, response)
    except (ValueError, LookupError, TypeError, BadAnswer):
        message = f"HTTP {response.status_code}, with a body that could not be read."
        reply.error = {"message": message}
    return reply


def _read_body(reply: Reply, response: httpx.Response) -> None:
    whole = not response.headers.get("content-type", "").startswith("text/event-stream")
    reader = ChatReader(Prompt(dialect="chat", body={}, model="", messages=[]), Warnings())
    events: list[Event] = []
    for data in [response.content] if whole else EventSplitter().feed(response.content):
        document = {} if data == b"[DONE]" else codec.decode(data)
        for code in document.get("tallygate", {}).get("warnings", ()):
            reply.warnings.setdefault(code, "")
        if "error" in document:
            reply.error = document["error"]
            return
        if "data" in document:
            reply.vectors = [item["embedding"] for item in document["data"]]
            return
        if frame := read_frame(reader, data, whole):
            events += frame.events
    reply.message, reply.usage = assemble(events), reader.usage or Usage()
    reply.finish = next((event.reason for event in events if type(event) is Finish), None)
