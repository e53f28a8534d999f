"""A chat provider's answer, normalised in place and read as events."""

from collections import defaultdict
from collections.abc import Iterator

from gateway.core.answer import Event, Finish, Frame
from gateway.core.conversation import REFUSAL, Foreign, Json, Prompt, Reasoning, Text
from gateway.core.errors import BadAnswer
from gateway.core.usage import Usage
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.chat.calls import MAX_CALLS, CallTracker, write_call
from gateway.dialects.chat.reasoning import (
    SIGNATURE_FIELDS,
    reasoning_text,
    signatures,
    thinking_text,
)
from gateway.dialects.chat.usage import read_usage
from gateway.dialects.fields import MAX_BLOCKS, MAX_CHOICES
from gateway.dialects.finish_reasons import read_finish

_FOREIGN = ("audio", "images", "function_call")
_RARE = frozenset({*SIGNATURE_FIELDS, *_FOREIGN, "refusal"})


class ChatReader:
    """Reads one answer from a chat provider as events."""

    def __init__(self, prompt: Prompt, warnings: Warnings) -> None:
        self.usage: Usage | None = None
        self.done = False
        self.reasoning_open = False
        self.counted_zero = False
        self._n = prompt.n
        self._native = prompt.dialect == "chat"
        self._warnings = warnings
        self._calls: defaultdict[int, CallTracker] = defaultdict(CallTracker)
        self._reasons: dict[int, Finish | None] = {}  # of each choice seen
        self._closing: dict[int, Json] = {}  # each choice as it was when it finished
        self._finished = False
        self._has_output = False
        self._counted_last = False  # no output has come since the latest usage

    def read(self, event: Json | None) -> Frame | None:
        if event is None:
            self.done = True
            return None
        if not (choice := self._continuing_choice(event)):
            return self._frame(event, "delta")
        if events := self._read_message(choice["delta"], choice["index"], whole=False):
            self._counted_last = False
        return Frame(event, events)

    def end(self) -> list[Event]:
        if self.usage and not self._counted_last:
            self.usage.estimated = True
        if self._finished:
            return []
        if self._reasons and all(self._reasons.values()):
            return []  # fewer choices than were asked for, each complete
        # Some providers never name a reason, but do count the answer and close it properly.
        if self.done and self._counted_last:
            return [self._assume_finish()]
        raise BadAnswer("its stream ended before the answer was complete")

    def read_whole(self, answer: Json) -> Frame:
        frame = self._frame(answer, "message")
        if not answer.get("choices"):
            raise BadAnswer("its answer has no choices")
        for choice in answer["choices"]:
            choice["message"] = {"role": "assistant", "content": None} | choice["message"]
            if not choice["finish_reason"]:
                frame.events.append(finish := self._assume_finish())
                choice["finish_reason"] = finish.reason
        return frame

    def _continuing_choice(self, event: Json) -> Json | None:
        """The one choice of a chunk that only adds to an answer that has begun, as most do."""
        choices = event.get("choices")
        if not (self._has_output and choices and len(choices) == 1):
            return None
        choice: Json = choices[0]
        if (
            choice.get("delta")
            and choice.get("finish_reason", "absent") is None
            and choice.get("index") in self._reasons
            and not ("usage" in choice or "error" in choice)
            and not (event.get("usage") or "error" in event or "x_groq" in event)
            and event.get("object") != "error"
        ):
            return choice
        return None

    def _assume_finish(self) -> Finish:
        if not self._has_output:
            raise BadAnswer("it gave neither output nor a reason to stop", retryable=True)
        self._warnings.add(WarningCode.FINISH_REASON_MISSING)
        return Finish("tool_calls" if self._calls else "stop")

    def _frame(self, source: Json, parent: str) -> Frame:
        choices = source.get("choices") or ()
        reported = self._take_usage(source)
        if source.get("error") or source.get("object") == "error":
            raise BadAnswer("it reported an error", source)
        events: list[Event] = []
        for position, choice in enumerate(choices):
            index = choice.setdefault("index", position)
            message = choice[parent] = choice.get(parent) or {}
            events += self._read_message(message, index, whole=parent == "message")
            self._read_reason(choice, index)
            if position >= MAX_BLOCKS or len(self._reasons) > MAX_CHOICES:
                raise BadAnswer(f"it sent more than {MAX_CHOICES} choices")
        if events:
            self._has_output = True
        if reported or events:
            self._counted_last = reported
        if not self._finished and len(self._reasons) >= self._n and all(self._reasons.values()):
            self._finished = True
            events.append(next(iter(self._reasons.values())) or Finish("stop"))
        return Frame(source, events)

    def _take_usage(self, source: Json) -> bool:
        """Move usage, wherever it is, to the top of the frame. The last one wins."""
        reported = source.get("usage")
        if extra := source.get("x_groq"):
            reported = extra.pop("usage", None) or reported
            if extra.get("error"):
                raise BadAnswer("it reported an error", extra)
        for choice in source.get("choices") or ():
            reported = choice.pop("usage", None) or reported
        if type(reported) is not dict or not (usage := read_usage(reported)):
            if reported:
                self.counted_zero = type(reported) is dict and reported.get("prompt_tokens") == 0
                source.pop("usage", None)
            return False
        source["usage"] = reported
        usage.service_tier = tier if type(tier := source.get("service_tier")) is str else None
        self.usage = usage
        return True

    def _read_message(self, message: Json, index: int, whole: bool) -> list[Event]:
        content = message.get("content")
        if type(content) is str and len(message) == 1:
            return [Text(content)] if content else []
        events: list[Event] = []
        reasoning = reasoning_text(message)
        if type(content) is list:
            if len(content) > MAX_BLOCKS:
                raise BadAnswer(f"it sent more than {MAX_BLOCKS} parts")
            parts = [part for part in content if type(part) is dict]
            reasoning += "".join(map(thinking_text, parts))
            content = message["content"] = "".join(part.get("text") or "" for part in parts)
            for kind in {str(part.get("type")) for part in parts} - {"text", "thinking"}:
                self._warnings.add(WarningCode.CONTENT_DROPPED, kind)
        if reasoning:
            message.pop("reasoning", None)
            message["reasoning_content"] = reasoning
            events.append(Reasoning(reasoning))
        if has_rare := not _RARE.isdisjoint(message):
            events += signatures(message)
        if content:
            events.append(Text(str(content)))
        if has_rare:
            events += _refusal_and_foreign(message)
        if pieces := message.get("tool_calls"):
            message["tool_calls"] = self._read_calls(pieces, index, whole, events)
        return events

    def _read_calls(
        self, pieces: list[Json], index: int, whole: bool, events: list[Event]
    ) -> list[Json]:
        """Adds their events, and returns them as they should have been written."""
        if len(pieces) > MAX_BLOCKS:
            raise BadAnswer(f"it sent more than {MAX_CALLS} tool calls")
        written = []
        for piece in pieces:
            call = self._calls[index].read(piece, whole)
            written.append(write_call(call, call.source or {}, not whole))
            if call.source:
                events += signatures(call.source, call.index)
            events.append(call)
        return written

    def _read_reason(self, choice: Json, index: int) -> None:
        word, choice["finish_reason"] = choice.get("finish_reason"), None
        if choice.get("error"):
            raise BadAnswer(f"it stopped with `{word}`", choice["error"], retryable=True)
        earlier = self._reasons.setdefault(index, None)
        if not word:
            return
        has_calls = index in self._calls
        finish = read_finish(
            str(word), choice, self._warnings, native=self._native, has_calls=has_calls
        )
        if earlier is None:
            self._reasons[index], self._closing[index] = finish, choice
        elif finish.reason == "content_filter":
            # A filter that runs behind the model. The earlier finish has not left yet.
            earlier.reason, earlier.details = finish.reason, finish.details
        else:
            return
        self._closing[index] |= {"finish_reason": finish.reason} | (finish.details or {})


def _refusal_and_foreign(message: Json) -> Iterator[Event]:
    if refusal := message.get("refusal"):
        yield Text(str(refusal), REFUSAL)
    for field in _FOREIGN:
        if (value := message.get(field)) and (type(value) is list or any(value.values())):
            yield Foreign(field, {field: value})
