"""Filters one answer on its way to the client: moves think tags, recovers calls, buffers output.

- A whole answer is a stream of one frame, and is treated the same.
- `feed` returns the very list that it was given unless it changed or buffered something, so that
  the relay can forward the provider's own frame.
- Calls are buffered on request, or once markup was seen. A call that began to stream continues.
- The finish waits whenever anything was buffered or changed. Only `stop` becomes `tool_calls`.
- Each frame has a budget. After one that spends it, text passes unfiltered, with a warning.
"""

from operator import is_

from msgspec import structs

from gateway.core.answer import Event, Finish, assemble
from gateway.core.conversation import Call, Prompt, Reasoning, Text
from gateway.core.warnings import WarningCode
from gateway.safeguards.budget import Budget
from gateway.safeguards.markup.filter import ToolMarkupFilter
from gateway.safeguards.markup.history import asks_for_markup
from gateway.safeguards.markup.recovery import Recovery, recover
from gateway.safeguards.think import Piece, ThinkTagFilter


class OutputFilter:
    """Applies the think tag and markup filters to one answer's events."""

    def __init__(
        self,
        prompt: Prompt,
        *,
        think: bool,
        markup: bool,
        buffer_calls: bool,
        buffer_text: bool,
        wait_for_closer: bool = True,  # a stream may wait for a lone `</think>`
    ) -> None:
        self.warnings: dict[WarningCode, str] = {}  # complete after `end`
        self._prompt = prompt
        self._budget = Budget()
        self._buffer_calls = buffer_calls
        self._buffer_text = buffer_text
        self._think = (
            ThinkTagFilter(
                prompt, self._budget, buffered=buffer_text, wait_for_closer=wait_for_closer
            )
            if think
            else None
        )
        self._markup: ToolMarkupFilter | None = None  # made at first need
        self._wants_markup_filter = markup
        self._unfiltered = bytearray()  # the text that has passed without the markup filter
        self._buffered_text: list[Event] = []
        self._buffered_calls: list[Event] = []  # pieces of calls
        self._sent_calls: dict[int, list[Event]] = {}
        self._finish: Finish | None = None
        self._fast_path = not (think or buffer_text)  # text without a `<` needs no filtering
        self._after_call = False  # the latest filtered event was a piece of a call

    def feed(self, events: list[Event]) -> list[Event]:
        if self._fast_path and self._pass_through(events):
            return events
        self._budget.refill()
        if len(events) == 1:  # most frames only continue the part before them
            [event] = events
            if type(event) is Call and self._after_call:
                return events if self._take_call(event) else []
            if (
                type(event) is Reasoning
                and not event.signature
                and self._markup
                and self._markup.pass_reasoning(event.text)
            ):
                return events
        self._sync_markup_filter()
        was_buffering = self._buffering
        out: list[Event] = []
        for event in events:
            out += self._take(event)
        if self._finish and self._markup and self._markup.found:
            _trim(out)
        self._fast_path = (
            not self._buffer_text
            and (self._think is None or self._think.done)
            and (self._markup is None or self._markup.idle)
        )
        self._warn_if_spent()
        if not (was_buffering or self._buffering or self._changed):
            return events
        return events if len(out) == len(events) and all(map(is_, out, events)) else out

    def end(self) -> list[Event]:
        if self._fast_path and not (self._buffered_calls or self._finish or self._changed):
            return []
        self._budget.refill()
        self._sync_markup_filter()
        out = self._flush() + self._buffered_text
        self._warn_if_spent()
        calls = assemble(self._buffered_calls).calls
        finish = self._finish
        self._buffered_text, self._buffered_calls, self._finish = [], [], None
        if self._markup and self._markup.found:
            _trim(out)
            recovery = self._recover(self._markup, calls)
            out += self._late_arguments(recovery)
            calls = [_filled(call, recovery) for call in calls] + recovery.made
            if finish and finish.reason == "stop" and (recovery.filled or recovery.made):
                finish = Finish("tool_calls")
        first = max(self._sent_calls, default=-1) + 1
        out += [structs.replace(call, index=index) for index, call in enumerate(calls, first)]
        return [*out, finish] if finish else out

    def _warn_if_spent(self) -> None:
        if self._budget.spent:
            self.warnings[WarningCode.CHECK_SKIPPED] = "the search for markup was too costly"

    def _pass_through(self, events: list[Event]) -> bool:
        """The usual frame: text without a `<`, a finish with nothing buffered, or both."""
        text = ""
        for event in events:
            if type(event) is Text and "<" not in event.text:
                text += event.text
            elif type(event) is not Finish or self._buffered_calls or self._changed:
                return False
        self._unfiltered += text.encode("utf-8", "surrogatepass")
        return True

    def _sync_markup_filter(self) -> None:
        """The markup filter must know whether earlier text has opened a quotation."""
        if self._wants_markup_filter:
            self._wants_markup_filter, prompt = False, self._prompt
            if prompt.tools or not asks_for_markup(prompt.messages):
                self._markup = ToolMarkupFilter(
                    {tool.name for tool in prompt.tools}, self._budget, json=bool(prompt.format)
                )
        if self._markup and self._unfiltered:
            self._markup.scanner.quotes.feed(self._unfiltered.decode("utf-8", "surrogatepass"))
        self._unfiltered.clear()

    @property
    def _changed(self) -> bool:
        return bool((self._think and self._think.moved) or (self._markup and self._markup.found))

    @property
    def _buffering(self) -> bool:
        return bool(
            self._buffered_text
            or self._buffered_calls
            or self._finish
            or (self._think and self._think.buffering)
            or (self._markup and self._markup.buffering)
        )

    def _take(self, event: Event) -> list[Event]:
        self._after_call = type(event) is Call
        if isinstance(event, Text):
            return self._take_text(event)
        if isinstance(event, Reasoning):
            return self._take_reasoning(event)
        if isinstance(event, Finish):
            out = self._flush()
            if not (self._buffering or self._changed):
                return [*out, event]
            self._finish = event
            return out
        if not isinstance(event, Call):
            return [event]
        out = self._filter_markup(self._think.end()) if self._think else []
        if self._markup:
            out += self._emit(self._markup.pause())
        return out + self._take_call(event)

    def _take_text(self, event: Text) -> list[Event]:
        if not event.text:
            return [event]
        if event.source and event.source.get("type") == "refusal":
            return self._emit([event])
        if self._think is None or self._think.done:
            return self._filter_markup([event])
        pieces = self._think.feed(event.text)
        if self._think.moved:
            self.warnings[WarningCode.THINK_TAGS_MOVED] = (
                "reasoning was moved out of the answer's text"
            )
        return self._filter_markup([event] if pieces == [Text(event.text)] else pieces)

    def _take_reasoning(self, event: Reasoning) -> list[Event]:
        if not (event.text or event.signature):
            return [event]
        if self._think:
            self._think.native_reasoning = True
        return self._emit(self._markup.reasoning(event, leaked=False)) if self._markup else [event]

    def _take_call(self, piece: Call) -> list[Event]:
        buffer = self._buffer_calls or (self._markup is not None and self._markup.found)
        if buffer and piece.index not in self._sent_calls:
            self._buffered_calls.append(piece)
            return []
        self._sent_calls.setdefault(piece.index, []).append(piece)
        return [piece]

    def _filter_markup(self, pieces: list[Piece]) -> list[Event]:
        out: list[Event] = []
        for piece in pieces:
            if self._markup is None:
                out.append(piece)
            elif isinstance(piece, Text):
                out += self._markup.text(piece)
            else:
                out += self._markup.reasoning(piece, leaked=True)
        return self._emit(out)

    def _emit(self, events: list[Event]) -> list[Event]:
        if not self._buffer_text:
            return events
        self._buffered_text += [event for event in events if isinstance(event, Text)]
        return [event for event in events if not isinstance(event, Text)]

    def _flush(self) -> list[Event]:
        out = self._filter_markup(self._think.end()) if self._think else []
        return out + self._emit(self._markup.end()) if self._markup else out

    def _recover(self, markup: ToolMarkupFilter, buffered: list[Call]) -> Recovery:
        sent = [assemble(pieces).calls[0] for pieces in self._sent_calls.values()]
        recovery = recover(self._prompt, sent + buffered, markup.scanner.calls, markup.drafts)
        for call in sent:
            if call.arguments.strip():  # the client has them already, and we can only append
                recovery.filled.pop(call.index, None)
        if count := len(recovery.filled) + len(recovery.made):
            self.warnings[WarningCode.TOOL_CALL_RECOVERED] = (
                f"tool calls recovered from text: {count}"
            )
        if not count or recovery.refused or markup.scanner.damaged:
            self.warnings[WarningCode.MARKUP_STRIPPED] = (
                "tool call markup was removed from the answer"
            )
        return recovery

    def _late_arguments(self, recovery: Recovery) -> list[Event]:
        """A last piece for each call that passed without any arguments."""
        filled = recovery.filled.items()
        return [Call("", "", text, index) for index, text in filled if index in self._sent_calls]


def _filled(call: Call, recovery: Recovery) -> Call:
    return structs.replace(call, arguments=recovery.filled.get(call.index, call.arguments))


def _trim(events: list[Event]) -> None:
    """Drop the whitespace that led up to markup at the end of the text, if it is still here."""
    while events and isinstance(last := events[-1], Text) and last.text[-1:].isspace():
        text = last.text.rstrip()
        events[-1:] = [Text(text)] if text else []
