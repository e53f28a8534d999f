"""The request that passes from step to step. A step that changes it passes on a copy."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from gateway.core.conversation import Message, Prompt
from gateway.core.records import Purpose
from gateway.core.segments import with_segments_of
from gateway.core.sessions import Session
from gateway.dialects.base import Dialect
from gateway.fitting.refused_reasoning import Refusal
from gateway.routing.candidates import CandidateList
from gateway.routing.decision import RouteDecision

if TYPE_CHECKING:
    from gateway.handler.attempt import Attempt

_SET_LATER: Any = None


class ModelRequest(Struct, frozen=True):
    """A prompt for a model, and what the steps so far have decided about it."""

    prompt: Prompt
    dialect: Dialect  # that the prompt was written in
    purpose: Purpose = "answer"  # anything else is an internal call
    decision: RouteDecision = _SET_LATER  # by the route step; an internal call has none
    candidates: CandidateList = _SET_LATER  # by the route step
    session: Session | None = None  # by the route step, for a client's conversation
    attempt: "Attempt" = _SET_LATER  # by `metered`
    dry_run: bool = False  # a preview: no model is called, and nothing is stored
    thinking_off: bool = False
    has_stored_reasoning: bool = False  # so its history must be fitted to each provider
    presumed_issuer: str = ""  # of sealed parts that we have no record of
    refusal: Refusal | None = None  # of the reasoning in its history, by this model
    keep_raw: bool = False  # the answer is to carry the provider's own bytes

    def with_prompt(self, prompt: Prompt) -> "ModelRequest":
        return self if prompt is self.prompt else structs.replace(self, prompt=prompt)

    def with_messages(self, messages: list[Message]) -> "ModelRequest":
        messages = with_segments_of(self.prompt.messages, messages)
        return structs.replace(self, prompt=structs.replace(self.prompt, messages=messages))
