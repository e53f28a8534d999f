"""A provider's bytes as frames, counted in the call's progress and queued for output."""

import time

from msgspec import structs

from gateway.calls.output import OutputQueue
from gateway.calls.provider_ids import id_in_answer
from gateway.core.answer import Frame, is_output
from gateway.core.conversation import Call, Reasoning, Text
from gateway.core.usage import Usage
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Outbound, read_frame
from gateway.handler.answer import Answer
from gateway.handler.request import ModelRequest
from gateway.upstream import failures


class ResponseReader:
    """Reads one answer. Raises BadAnswer for anything else."""

    def __init__(
        self, request: ModelRequest, outbound: Outbound, key: str, warnings: Warnings
    ) -> None:
        prompt, candidates = request.prompt, request.candidates
        self.reader = outbound.reader(prompt, warnings)
        self.output = OutputQueue(
            prompt, candidates.model, candidates.safeguards, request.thinking_off
        )
        self._decode = outbound.decode
        self._attempt, self._progress = request.attempt, request.attempt.progress
        self._streams = prompt.stream
        self._secret = failures.as_secret(key)
        self._warnings = warnings
        self._lacks_id = True
        self._raw: list[bytes] | None = [] if request.keep_raw else None

    @property
    def finished(self) -> bool:
        """Only the usage can still come."""
        return self.reader.done or self.output.finished

    @property
    def used_nothing(self) -> bool:
        """The answer is over, it had no output, and the provider's own counts are zero."""
        reader, ended = self.reader, self.finished or not self._streams
        return ended and reader.counted_zero and not (reader.usage or self._progress.first_output)

    def hide(self, token: str) -> None:
        """A provider that has signed in has this in place of a key."""
        self._secret = failures.as_secret(token)

    def take(self, data: bytes) -> None:
        """A whole answer, or the data of one event of a stream."""
        if self._secret and self._secret in data:
            data = data.replace(self._secret, failures.REDACTED.encode())
            self._warnings.add(WarningCode.SECRET_REDACTED)
        if self._raw is not None:
            self._raw.append(data)
        progress, reader = self._progress, self.reader
        if frame := read_frame(reader, data, not self._streams, self._decode):
            if progress.first_output is None:
                self._note_beginning(frame)
            for event in frame.events:
                if type(event) is Text:
                    progress.text.append(event.text)
                elif type(event) is Reasoning:
                    progress.reasoning.append(event.text)
                elif type(event) is Call:
                    progress.text += (event.name, event.arguments)
            self.output.add(frame)
            progress.has_output = self.output.has_output
        progress.usage = reader.usage

    def end(self) -> Answer:
        answer = self.output.end(self.reader.end() if self._streams else [], self._warnings)
        if self.used_nothing and answer.finish_reason != "length":  # which hidden output reached
            self.reader.usage = Usage()
        return structs.replace(answer, attempt=self._attempt, raw=self._raw)

    def _note_beginning(self, frame: Frame) -> None:
        progress = self._progress
        if self._lacks_id:  # the first event has it, if any does
            self._lacks_id = False
            known = progress.provider_request_id
            progress.provider_request_id = known or id_in_answer(frame.source)
        if any(map(is_output, frame.events)):
            progress.first_output = time.monotonic()
