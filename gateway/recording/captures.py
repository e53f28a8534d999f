"""Keeping what was said in a request, where its plan or route asks for that."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable

from msgspec import Raw, Struct

from gateway.config.snapshot import Snapshot
from gateway.core import codec
from gateway.core.account_ids import OPERATOR
from gateway.core.answer import Event, Finish, assemble
from gateway.core.conversation import Json, Prompt, Reasoning
from gateway.core.records import AttemptReport, RequestReport
from gateway.core.shares import Consumer, QueueBudget
from gateway.core.warnings import Warnings
from gateway.dialects.body import parse_body
from gateway.dialects.forms import has_uploads, without_uploads
from gateway.store.blobs import CAPTURES, BlobStore

MAX_BODY_BYTES = 8 * 2**20  # of the client's body and the calls' together
MAX_WAITING_BYTES = 64 * 2**20
AT_ONCE = 16  # in one commit of the ledger, so that they delay it little

log = logging.getLogger(__name__)


class Transcript(Struct):
    """The text of one request, of its calls and of its answer."""

    prompt: Prompt
    body: bytes
    capture: bool  # false where only spans want it
    calls: list[Json] = []
    answer: list[Event] = []
    room: int = MAX_BODY_BYTES
    truncated: bool = False

    def __post_init__(self) -> None:
        if has_uploads(self.prompt.body):
            self.body = codec.encode(without_uploads(self.prompt.body))
        self.body = self._fitted(self.body)

    def add_call(self, report: AttemptReport, path: str, sent: bytes, events: list[Event]) -> None:
        if report.purpose == "answer":
            self.answer = events
        if self.capture:
            sent = b"" if has_uploads(self.prompt.body) else sent
            about = {name: getattr(report, name) for name in ("model", "provider", "purpose")}
            said = {"request": self._fitted(sent).decode() or None, "answer": _answer(events)}
            step = len(self.calls) + 1
            self.calls.append(
                {"step": step, **about, "outcome": report.outcome, "path": path} | said
            )

    def _fitted(self, body: bytes) -> bytes:
        if len(body) > self.room:
            self.truncated = True
            return b""
        self.room -= len(body)
        return body


class _Capture(Struct):
    user: str
    consumer: Consumer
    request_id: str
    encoded: Raw  # decoded JSON could take many times its size


class Captures:
    """Queues transcripts, and writes them to the blob store in the background."""

    def __init__(self, blobs: BlobStore) -> None:
        self._blobs = blobs
        self._waiting: deque[_Capture] = deque()
        self._budget = QueueBudget(MAX_WAITING_BYTES)

    def add(self, report: RequestReport, headers: dict[str, str], transcript: Transcript) -> None:
        if transcript.truncated:
            report.warnings["capture_truncated"] = f"bodies past {MAX_BODY_BYTES} bytes in all"
        capture = {
            "path": report.path,
            "headers": {n: value for n, value in headers.items() if n.startswith("x-tallygate-")},
            "body": parse_body(transcript.body, Warnings()) if transcript.body else None,
            "answer": _answer(transcript.answer),
            "calls": transcript.calls,
            "report": report,  # others' requests may push it out of the history
        }
        encoded, user = Raw(codec.encode(capture)), report.account_id or ""
        size, consumer = len(encoded), self._blobs.consumer_of(user)
        if size > CAPTURES.max_item_bytes or not self._budget.take(consumer, size):
            report.warnings.pop("capture_truncated", None)
            report.warnings["capture_dropped"] = f"there was no room for {size} bytes"
            return
        report.captured = True
        self._waiting.append(_Capture(user, consumer, report.request_id, encoded))

    async def write(self, snapshot: Callable[[], Snapshot]) -> None:
        """One call at a time. A user who was deleted meanwhile must leave nothing behind."""
        left = len(self._waiting)
        while some := [self._waiting.popleft() for _ in range(min(left, AT_ONCE))]:
            left -= len(some)
            await asyncio.gather(*(self._write(capture, snapshot) for capture in some))

    async def _write(self, capture: _Capture, snapshot: Callable[[], Snapshot]) -> None:
        user, name = capture.user, capture.request_id
        try:
            if user == OPERATOR or snapshot().account(user):
                values = {name: capture.encoded}
                if failure := await self._blobs.put(CAPTURES, user, values, Warnings()):
                    log.warning("The capture of %s may be lost: %s.", name, failure)
        finally:
            self._budget.release(capture.consumer, len(capture.encoded))


def _answer(events: list[Event]) -> Json | None:
    if not events:
        return None
    message = assemble(events)
    return {
        "text": message.text,
        "reasoning": "".join(part.text for part in message.parts if type(part) is Reasoning),
        "tool_calls": [
            {"id": c.id, "name": c.name, "arguments": c.arguments} for c in message.calls
        ],
        "finish_reason": next((event.reason for event in events if type(event) is Finish), None),
    }
