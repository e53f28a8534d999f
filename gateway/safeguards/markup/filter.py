"""Takes markup out of an answer's text and its reasoning.

- A block ends the reasoning that it opens in. What follows it inside `<think>` is text. What
  follows it in the provider's own reasoning field stays reasoning, and is buffered until that ends.
- A signature comes after the text that it signs, so when one arrives, all that was buffered from
  that reasoning is sent as it was written.
- A block may open in reasoning and close in text. It may also be a draft that never closes,
  so the text is buffered until the end of the answer shows which.
"""

from collections.abc import Container

from gateway.core.answer import Event
from gateway.core.conversation import Reasoning, Text
from gateway.safeguards.budget import Budget
from gateway.safeguards.markup.parsers import ParsedCall
from gateway.safeguards.markup.scanner import MAX_BLOCK, MarkupScanner


class ToolMarkupFilter:
    """Removes tool call markup from one answer's text and reasoning, and collects the calls."""

    def __init__(self, tools: Container[str], budget: Budget, *, json: bool) -> None:
        self.scanner = MarkupScanner(tools, json=json, budget=budget)  # for the text
        self.drafts: list[ParsedCall] = []  # calls found in reasoning
        self._tools = tools
        self._budget = budget
        self._reasoning_run: _ReasoningRun | None = None
        self._open_block = ""  # left open by reasoning
        self._buffered: list[str] = []  # the text since then
        self._buffered_size = 0

    @property
    def found(self) -> bool:
        return self.scanner.found or (
            self._reasoning_run is not None and self._reasoning_run.scanner.found
        )

    @property
    def idle(self) -> bool:
        """Whether text without a `<` would come out as it went in."""
        return self._reasoning_run is None and not self._open_block and self.scanner.idle

    @property
    def buffering(self) -> bool:
        if self._reasoning_run and self._reasoning_run.unsent:
            return True
        return bool(self._open_block) or not self.scanner.idle

    def text(self, event: Text) -> list[Event]:
        out = self._end_reasoning()
        if self._open_block:
            self._buffered.append(event.text)
            self._buffered_size += len(event.text)
            return out + self._resolve_open_block() if self._buffered_size > MAX_BLOCK else out
        text = self.scanner.feed(event.text)
        return [*out, event] if text == event.text else out + _text(text)

    def reasoning(self, event: Reasoning, *, leaked: bool) -> list[Event]:
        out = (
            self._end_reasoning()
            if self._reasoning_run and self._reasoning_run.leaked != leaked
            else []
        )
        run = self._reasoning_run = self._reasoning_run or _ReasoningRun(
            MarkupScanner(self._tools, budget=self._budget), leaked
        )
        out += run.feed(event)
        if event.signature or run.unsent_size > 2 * MAX_BLOCK:
            out += self._end_reasoning()
        return out

    def pass_reasoning(self, text: str) -> bool:
        """Takes more of the provider's own reasoning, if it would come out as it went in."""
        run = self._reasoning_run
        if run is None or run.leaked or run.unsent or run.scanner.found or "<" in text:
            return False
        run.scanner.quotes.feed(text)
        return True

    def pause(self) -> list[Event]:
        """Flushes a partial marker as text, because a part of another kind begins."""
        out = self._end_reasoning()
        return out if self.found else out + _text(self.scanner.end())

    def end(self) -> list[Event]:
        return self._end_reasoning() + self._resolve_open_block() + _text(self.scanner.end())

    def _end_reasoning(self) -> list[Event]:
        run, self._reasoning_run = self._reasoning_run, None
        if run is None:
            return []
        if run.scanner.in_block and not self._open_block:
            self._open_block = run.scanner.take_buffered()
        out = run.end()
        self.drafts += run.scanner.calls
        self.scanner.found |= run.scanner.found  # closing tags may follow in the text
        return out

    def _resolve_open_block(self) -> list[Event]:
        if not self._open_block:
            return []
        block, text = self._open_block, "".join(self._buffered)
        self._open_block, self._buffered, self._buffered_size = "", [], 0
        trial = MarkupScanner(self._tools, budget=self._budget)
        trial.feed(block + text)
        trial.end()
        return _text(self.scanner.feed(text if trial.damaged else block + text))


class _ReasoningRun:
    """One unbroken run of reasoning."""

    def __init__(self, scanner: MarkupScanner, leaked: bool) -> None:
        self.scanner = scanner
        self.leaked = leaked
        self.unsent: list[str] = []  # as it was written
        self.unsent_size = 0
        self._after: list[str] = []  # the prose since the first markup

    def feed(self, event: Reasoning) -> list[Event]:
        was_found = self.scanner.found
        clean = self.scanner.feed(event.text)
        if not self.unsent and clean == event.text and not was_found:
            return [event]
        self.unsent.append(event.text)
        self.unsent_size += len(event.text)
        if event.signature:
            return self._as_written(event)
        cut = 0 if was_found else self.scanner.cut_at
        before, after = (clean, "") if cut is None else (clean[:cut], clean[cut:])
        if before:
            rest = "".join(self.unsent)[len(before) :]
            self.unsent, self.unsent_size = [rest] if rest else [], len(rest)
        if self.leaked:
            return _reasoning(before) + _text(after)
        self._after.append(after)
        return _reasoning(before)

    def end(self) -> list[Event]:
        rest = "".join(self._after) + self.scanner.end()
        if not self.unsent:
            return []
        return _text(rest) if self.leaked and self.scanner.found else _reasoning(rest)

    def _as_written(self, event: Reasoning) -> list[Event]:
        text = "".join(self.unsent)
        self.unsent = []
        return [event if text == event.text else Reasoning(text, event.signature)]


def _text(text: str) -> list[Event]:
    return [Text(text)] if text else []


def _reasoning(text: str) -> list[Event]:
    return [Reasoning(text)] if text else []
