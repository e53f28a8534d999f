"""Sorts a provider's frames into what can be sent now and what must wait for the ledger."""

from gateway.config.models import Model
from gateway.config.schema import Safeguards
from gateway.core.answer import Event, Finish, Frame, assemble, is_output
from gateway.core.conversation import Prompt
from gateway.core.errors import BadAnswer
from gateway.core.warnings import Warnings
from gateway.fitting.choices import ChoiceCalls
from gateway.fitting.tool_calls import CallMapping
from gateway.handler.answer import Answer, Chunk
from gateway.safeguards.output_filter import OutputFilter
from gateway.safeguards.think import likely_leaks

# This many frames without output count as output, to bound what waits.
MAX_WAITING_FRAMES = 1_000
JOIN_EVERY = 64


class OutputQueue:
    """One answer's frames, after the output filter. From the finish reason on, they all wait."""

    def __init__(
        self, prompt: Prompt, model: Model, safeguards: Safeguards, thinking_off: bool = False
    ) -> None:
        self.has_output = False
        self.finished = False  # the provider has given its finish reason
        self.passed: list[Event] = []
        self.ready: list[Chunk] = []  # to be sent now; whoever sends them empties it
        self._mapping = mapping = CallMapping.of(prompt, model)
        self._choices = ChoiceCalls(mapping) if mapping and prompt.n > 1 else None
        shown = mapping.shown if mapping else prompt
        self._filter = _output_filter(shown, model, safeguards, thinking_off, bool(mapping))
        self._joined = 0  # how many of them have been joined
        self._tail: list[Chunk] = []

    def add(self, frame: Frame) -> None:
        if self._choices:
            self._choices.restore(frame.source)
        elif self._mapping:
            self._mapping.restore_frame(frame)
        events = self._filter.feed(frame.events) if self._filter else frame.events
        self.passed += events
        if len(self.passed) >= self._joined + JOIN_EVERY:  # fewer pieces take less memory
            self.passed[self._joined :] = _joined(self.passed[self._joined :])
            self._joined = len(self.passed)
        if self.finished or (frame.events and type(frame.events[-1]) is Finish):
            self.finished = True
            self._tail.append((frame, events))
            if len(self._tail) > MAX_WAITING_FRAMES:
                raise BadAnswer(f"it sent more than {MAX_WAITING_FRAMES} events after its finish")
            return
        self.ready.append((frame, events))
        if not self.has_output:
            self.has_output = any(map(is_output, events)) or len(self.ready) > MAX_WAITING_FRAMES

    def end(self, last: list[Event], warnings: Warnings) -> Answer:
        """`last` is what the reader adds at the end of a stream."""
        if self._choices:
            self._choices.end()
        if self._filter:
            last = (self._filter.feed(last) if last else []) + self._filter.end()
            last = self._mapping.restore(last) if self._mapping else last
            if self._filter.warnings:
                warnings.update(self._filter.warnings)
        return Answer(self.ready + self._tail, self.passed, last)


def repairs_json(prompt: Prompt, safeguards: Safeguards) -> bool:
    wanted = safeguards.mend_streamed_json if prompt.stream else safeguards.mend_json
    return wanted and prompt.format is not None


def _output_filter(
    prompt: Prompt, model: Model, safeguards: Safeguards, thinking_off: bool, maps_calls: bool
) -> OutputFilter | None:
    if not prompt.operation.conversational or prompt.n > 1:
        return None
    leaks = model.quirks.leaks_think
    return OutputFilter(
        prompt,
        think=safeguards.move_think_tags and (leaks or likely_leaks(model, prompt)),
        wait_for_closer=leaks and not (thinking_off and model.quirks.thinking_off is not None),
        markup=safeguards.recover_calls,
        buffer_calls=bool(prompt.tools)
        and (maps_calls or safeguards.check_arguments or safeguards.recover_calls),
        buffer_text=repairs_json(prompt, safeguards),
    )


def _joined(events: list[Event]) -> list[Event]:
    parts = [part for part in assemble(events).parts if isinstance(part, Event)]
    return [*parts, *(event for event in events if type(event) is Finish)]
