"""Moves reasoning that a model wrote into its text, marked by think tags, to where it belongs.

An answer that begins with `<think>` is reasoning up to `</think>`, and streams as such.

Many chat templates put the opener in the prompt, so that only the closer shows that the text
before it was reasoning. Text that has been sent cannot be taken back, so it waits:

- in an answer that is not streamed anyway, to its end (or MAX_BLOCK characters);
- when JSON was asked for, until it is seen to begin like JSON, or for JSON_PATIENCE characters;
- otherwise for PATIENCE characters, but only if the operator or the catalog says that the model
  leaks, its thinking is not off, and the provider has sent no reasoning in its own field.

A closer that comes later stays in the text. So does a tag that is quoted or spoken of.
"""

import re
from enum import Enum, auto

from gateway.config.models import Model
from gateway.core.conversation import Prompt, Reasoning, Text
from gateway.safeguards.markup.quotes import Quotes
from gateway.safeguards.markup.scanner import MAX_BLOCK, Scanner

PATIENCE = 8_192
JSON_PATIENCE = 65_536

_OPENER = "<think>"
_CLOSER = "</think>"
_TAG = re.compile("</?think>")
_MAX_LEAD = 64  # whitespace before the opener
_OPENING_QUOTE = re.compile(r"""(?:\A|[\s(])[`"'“‘]\Z""")
_MID_SENTENCE = re.compile(r"\w \Z")

# These servers split reasoning off only when they are set up to, and these families write tags.
_SELF_HOSTED = ("ollama", "vllm", "llamacpp")
_FAMILIES = re.compile(r"deepseek-r1|r1-distill|qwq|qwen-?3|minimax-m|think", re.IGNORECASE)

Piece = Text | Reasoning


def likely_leaks(model: Model, prompt: Prompt) -> bool:
    """Whether tags would be a leak. They are not where the prompt asks for them."""
    if model.provider.spec.preset not in _SELF_HOSTED and not _FAMILIES.search(model.upstream):
        return False
    asked = (message.text for message in prompt.messages if message.role in ("system", "user"))
    return prompt.body.get("reasoning_format") != "raw" and not any(_OPENER in t for t in asked)


class _State(Enum):
    START = auto()
    THINKING = auto()
    WAITING = auto()  # for a lone closer
    CLOSED = auto()  # dropping the whitespace after the closer
    TEXT = auto()


class Think:
    def __init__(self, prompt: Prompt, *, buffered: bool, patient: bool) -> None:
        self.moved = False
        self.provider_splits = False  # it has sent reasoning in its own field
        self._prompt = prompt
        self._buffered = buffered or not prompt.stream
        self._patient = patient and prompt.effort != "none"
        self._state = _State.START
        self._tail = ""  # what could begin a tag
        self._last = ""  # the two characters of reasoning before it
        self._waiting: list[str] = []
        self._waited = 0
        self._looks_like_json = False
        self._quotes = Quotes()

    @property
    def done(self) -> bool:
        return self._state is _State.TEXT

    @property
    def holding(self) -> bool:
        return bool(self._tail or self._waiting)

    def feed(self, text: str) -> list[Piece]:
        text, self._tail = self._tail + text, ""
        match self._state:
            case _State.START:
                return self._start(text)
            case _State.THINKING:
                return self._think(text)
            case _State.WAITING:
                return self._wait(text)
            case _State.CLOSED:
                return self._close(text)
        return [Text(text)]

    def end(self) -> list[Piece]:
        """The text is over, or a part of another kind interrupts it."""
        if not self.holding:
            return []
        if self._state is _State.THINKING:
            tail, self._tail = self._tail, ""
            return [Reasoning(tail)]
        return self._release("")

    def _start(self, text: str) -> list[Piece]:
        words = text.lstrip()
        if words.startswith(_OPENER):
            self._state, self.moved = _State.THINKING, True
            return self._think(words.removeprefix(_OPENER))
        undecided = _OPENER.startswith(words) or _CLOSER[:-1].startswith(words)
        if undecided and len(text) <= _MAX_LEAD:
            self._tail = text
            return []
        self._state = _State.WAITING
        self._looks_like_json = words.startswith(("{", "[", "`"))
        return self._wait(text)

    def _think(self, text: str) -> list[Piece]:
        if not self._last:
            text = text.lstrip()
        at = text.find(_CLOSER)
        # Only a quote mark right before it excuses a closer: to miss one would hide the answer.
        while at >= 0 and _OPENING_QUOTE.search((self._last + text[max(at - 2, 0) : at])[-2:]):
            at = text.find(_CLOSER, at + 1)
        if at >= 0:
            return _reasoning(text[:at]) + self._close(text[at + len(_CLOSER) :])
        text = self._keep_tail(text)
        self._last = (self._last + text[-2:])[-2:]
        return _reasoning(text)

    def _wait(self, text: str) -> list[Piece]:
        position = 0
        for tag in _TAG.finditer(text):
            self._put_by(text[position : tag.start()])
            position = tag.start()
            if self._quotes.inside or _OPENING_QUOTE.search(self._quotes.last):
                continue
            if tag[0] == _OPENER:  # the text speaks of the pair
                return self._release(text[position:])
            if _MID_SENTENCE.search(self._quotes.last):
                continue
            thought = "".join(self._waiting)
            if _ends_inside_a_call(thought):
                return self._release(text[position:])
            self._waiting, self.moved = [], True
            return _reasoning(thought.lstrip()) + self._close(text[tag.end() :])
        self._put_by(self._keep_tail(text[position:]))
        return self._release("") if self._waited > self._patience() else []

    def _patience(self) -> int:
        if self._buffered:
            return MAX_BLOCK
        if self._prompt.format:
            return 0 if self._looks_like_json else JSON_PATIENCE
        return PATIENCE if self._patient and not self.provider_splits else 0

    def _put_by(self, text: str) -> None:
        if text:
            self._waiting.append(text)
            self._waited += len(text)
            self._quotes.note(text)

    def _keep_tail(self, text: str) -> str:
        at = text.rfind("<", -len(_CLOSER))
        if at < 0 or not (_CLOSER.startswith(text[at:]) or _OPENER.startswith(text[at:])):
            return text
        self._tail = text[at:]
        return text[:at]

    def _release(self, rest: str) -> list[Piece]:
        text = "".join(self._waiting) + self._tail + rest
        self._state, self._waiting, self._tail = _State.TEXT, [], ""
        return [Text(text)]

    def _close(self, text: str) -> list[Piece]:
        text = text.lstrip()
        self._state = _State.TEXT if text else _State.CLOSED
        return [Text(text)] if text else []


def _ends_inside_a_call(text: str) -> bool:
    scanner = Scanner()
    scanner.feed(text)
    return scanner.in_block


def _reasoning(text: str) -> list[Piece]:
    return [Reasoning(text)] if text else []
