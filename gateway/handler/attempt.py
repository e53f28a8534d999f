"""The record of one call to a provider. Only `calls` writes to it."""

from msgspec import Struct

from gateway.core.answer import Event
from gateway.core.records import AttemptReport, LimitReport, Purpose
from gateway.core.usage import Bill, Usage
from gateway.handler.answer import AnswerHead
from gateway.quota.reservation import ReservationRequest
from gateway.routing.candidates import CandidateList
from gateway.upstream.deployment import Deployment


class Progress(Struct):
    """How far a call has come. `call_provider` writes it, and `metered` bills by it."""

    began: float  # when it left its provider's queue; the monotonic clock, as are all times here
    path: str = ""
    deployment: Deployment | None = None  # once it has left the queue
    key_index: int | None = None  # in its provider's list of keys
    sent_bytes: int = 0  # zero until the request is on its way
    sent_body: bytes = b""  # only where it may be captured
    writes_for_an_hour: bool = False  # to a prompt cache, though the counts will not say so
    provider_request_id: str | None = None
    first_output: float | None = None
    text: list[str] = []  # as the provider sent it, for an estimate
    reasoning: list[str] = []
    usage: Usage | None = None  # the provider's latest counts
    has_output: bool = False  # some has passed the output filter
    finishing: bool = False  # only the counts are still to come
    complete: bool = False
    events: list[Event] = []  # what passed the output filter, once the call has ended


class Outcome(Struct, frozen=True):
    """How a call was settled."""

    report: AttemptReport
    ended: float
    usage: Usage
    bill: Bill | None  # None if the user is not charged
    counted: bool  # toward request limits


class Attempt(Struct):
    """One call to one provider, from its reservation on."""

    step: int  # among the calls of its request, from 1
    purpose: Purpose
    candidates: CandidateList  # its `model` is the one that is called
    head: AnswerHead
    cap: int | None  # the output cap to send
    capped_for: str  # why, if it is not the client's
    asked: ReservationRequest  # its size and prices, as they were reserved
    queued: float
    progress: Progress
    downgraded_at: LimitReport | None = None  # the limit that led to this model
    outcome: Outcome | None = None

    @property
    def unsized(self) -> bool:
        """Whether its input may be far above the estimate."""
        return self.asked.max_input_tokens is not None

    @property
    def awaits_counts(self) -> bool:
        """Whether to let it run on after a disconnect, so that its row is exact."""
        progress = self.progress
        if self.outcome:
            return progress.complete  # its answer is still to be stored
        if progress.finishing:
            return True
        counted = progress.usage is not None and progress.usage.all_input > 0
        return self.unsized and progress.sent_bytes > 0 and not counted


def bill_of(attempts: list[Attempt]) -> Bill:
    """The sum of those that have been settled."""
    total = None
    for attempt in attempts:
        if attempt.outcome and (bill := attempt.outcome.bill):
            total = Bill(total.usage + bill.usage, total.cost + bill.cost) if total else bill
    return total or Bill(Usage(), 0)
