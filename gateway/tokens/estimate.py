"""Token counts, estimated without a vocabulary.

- Tokens tend to begin where one kind of character meets another, so each adjacent pair of kinds
  has a price, fitted to o200k_base. `tests/benchmarks/estimator.py` measures and refits them.
- This runs on every request: no Python loop touches a character, and long text is sampled.
- The same text always gets the same count, and no text raises.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import chain
from operator import attrgetter
from typing import Any

from gateway.core import codec
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
    Tool,
    non_text_parts,
    reasoning_in,
)
from gateway.core.segments import by_segment, concatenated, for_whole
from gateway.tokens.media import UNKNOWN_SIZE_TOKENS, media_tokens

Counter = Callable[[str], int]

# The markup that a provider's template puts around things.
MESSAGE_FRAME = 4
CALL_FRAME = 6
RESULT_FRAME = 3
TOOL_FRAME = 8
REPLY_FRAME = 3

# A character's kind is given by the first byte of its UTF-8.
KINDS: dict[str, Iterable[int]] = {
    "space": b" ",
    "break": b"\n\r\t",
    "vowel": b"aeiou",
    "common": b"cdfghlmnprstxy",
    "rare": b"bjkqvwz",
    "upper": range(0x41, 0x5B),
    "digit": range(0x30, 0x3A),
    "rule": b"-=_*#./",  # long rows of these are one token
    "mark": b"",  # whatever is not named here
    "accent": range(0xC2, 0xCE),
    "script": range(0xCE, 0xE0),  # Greek, Cyrillic, Hebrew, Arabic
    "indic": b"\xe0",  # and Thai
    "symbol": b"\xe1\xe2",  # and Georgian, and Vietnamese vowels
    "kana": b"\xe3\xef",  # and full-width punctuation
    "han": range(0xE4, 0xEE),  # and Hangul
    "emoji": b"\xee\xf0\xf1\xf2\xf3\xf4",
}

# Hundredths of a token for a character (column) that follows another (row), in the order above.
_GRID = """
space    1  73  73  68  57  46 152  67 112  26  90  24 162  58 106 103
break   88   6  86  54 174  70  46  35  34  47  14  57  51  55   1  52
vowel   16 135  12   4   1  53  76  40  87 130  52  50   1  77   1  51
common   6 109   3  12  19  24  74  40  73  39  45  50   1  79  59  50
rare    27 134  21  33  30 188  58  62 115 124  50  50   1  30  58  50
upper   42 237  46  46  91  10 255 118  76 137  73  50  59   1  81  50
digit   47 130 101 123 111 131  33  96  93  73  60  50  98 132  92  50
rule    47   1  56  70  43  41  87   2  89  99 149  62  13  87 255  50
mark    29   1  69  80  72  57  86  50  27  91 199  79  64  90 119  64
accent  17  71  77  96 255 143  82  75 176 110  46  50   1  56 162  50
script  77 189  54  63  50  92  64  54  71  45  11  50  57  77 108  50
indic    1 164  50  50  50  50  50  54 120  50  50  41  50  53  50  50
symbol   1   6   1   1  96  69  65  89  74  62  66  50 109   2  64  58
kana   121  29  94 139  74 154 135  99 105  62  66  58   1  52 171  63
han      1 116  81  23  56  55  88  81  91 161  87  50 111  79  73  65
emoji  101  68  50  50  50  50  50  50  64  50  50  50  52  68  50 180
"""

_PRICES = bytes(int(cell) for cell in _GRID.split() if cell.isdigit())
_NAMED = {byte: kind for kind, members in enumerate(KINDS.values()) for byte in members}
_KIND_OF = bytes(_NAMED.get(byte, list(KINDS).index("mark")) for byte in range(256))
_CONTINUATIONS = bytes(range(0x80, 0xC0))

_SAMPLE_ABOVE = 8_192  # characters
_SAMPLE = 2_048  # pairs at each stride
_STRIDES = (7, 11, 13, 17, 23, 31, 43, 59, 79, 107, 149, 199, 271, 367, 499, 673, 907, 1223, 1657)

_USUAL_CHARS_PER_TOKEN = 6  # at most
_RECHECK_WHOLE = 1_000_000  # characters
_USUAL_ID = 64  # characters; a call's frame covers an id up to this long

_WIDTH, _ITEMS = attrgetter("width"), attrgetter("items")

_BASE64 = re.compile(r"(data:[^,]{0,100},)?[\w+/=-]{200}", re.ASCII)


def estimate_text(text: str) -> int:
    return estimate_joined([Texts([text])]) if len(text) > _SAMPLE_ABOVE else _read_whole(text)


class Texts:
    """Some texts in a row. They remember their share of the sample of a longer row."""

    __slots__ = ("_sampled", "items", "width")

    def __init__(self, items: list[str]) -> None:
        self.items = items
        self.width = sum(map(len, items)) + len(items)  # with a space after each
        self._sampled: tuple[object, list[int]] = None, []

    def sample(self, strides: tuple[int, ...], start: int, is_last: bool) -> list[int]:
        """The price of their pairs at each stride, when `start` characters come before them."""
        place, prices = self._sampled
        if place != (strides, start, is_last):
            # The pairs that they make with the spaces around them are theirs too.
            text = " ".join([""] * bool(start) + self.items + [""] * (not is_last))
            prices = [_price_every(stride, text, -max(start - 1, 0) % stride) for stride in strides]
            self._sampled = (strides, start, is_last), prices
        return prices


def estimate_joined(rows: list[Texts]) -> int:
    """The estimate of all their texts with spaces between, wherever the rows are cut."""
    length = sum(map(_WIDTH, rows)) - 1
    if length > _SAMPLE_ABOVE:
        # A text can be written to have cheap characters just where it is sampled.
        sampled, least = _estimate_by_sampling(rows, length), length // _USUAL_CHARS_PER_TOKEN
        if sampled >= least or length > _RECHECK_WHOLE:
            return max(sampled, least)
    return _read_whole(_joined(rows))


class RunningCount:
    """The estimate of a text that comes in pieces. It is the same wherever the text is cut."""

    def __init__(self) -> None:
        self._hundredths, self._last = 0, " "

    def add(self, piece: str) -> None:
        text = self._last + piece
        self._hundredths += sum(pairs(text)[1:].translate(_PRICES))
        self._last = text[-1]

    @property
    def tokens(self) -> int:
        return (self._hundredths + 99) // 100


def message_tokens(message: Message, count: Counter = estimate_text) -> int:
    texts: list[str] = []
    return MESSAGE_FRAME + _gather(message.parts, texts) + count(" ".join(texts))


def prompt_tokens(prompt: Prompt, count: Counter = estimate_text) -> int:
    """The whole input. Text is counted in one piece, so this is near the sum of its messages."""
    frames, rows = _frames_and_texts(prompt.messages)
    text = estimate_joined(rows) if count is estimate_text else count(_joined(rows))
    return frames + text + overhead_tokens(prompt, count)


def _added(each: list[tuple[int, list[Texts]]]) -> tuple[int, list[Texts]]:
    return sum([frames for frames, _ in each]), concatenated([rows for _, rows in each])


@by_segment(_added)
def _frames_and_texts(messages: list[Message]) -> tuple[int, list[Texts]]:
    texts: list[str] = []
    parts = chain.from_iterable(map(attrgetter("parts"), messages))
    return MESSAGE_FRAME * len(messages) + _gather(parts, texts), [Texts(texts)]


def uncertain_tokens(prompt: Prompt) -> int:
    """What a provider may not count: unparsed fields, old reasoning, and our guess for media."""
    media = [media_tokens(part) for part in non_text_parts(prompt.messages) if type(part) is Media]
    return prompt.unparsed_tokens + sum(media) + estimate_joined(_reasoning(prompt.messages))


@by_segment(concatenated)
def _reasoning(messages: list[Message]) -> list[Texts]:
    texts = [part.text for part in reasoning_in(messages)]
    return [Texts(texts)] if texts else []


def overhead_tokens(prompt: Prompt, count: Counter = estimate_text) -> int:
    """What a prompt takes beyond its messages, such as tools and a JSON schema."""
    tools, schema = prompt.tools, prompt.format and prompt.format.schema
    tokens = REPLY_FRAME + TOOL_FRAME * len(tools) + prompt.unparsed_tokens
    if schema or count is not estimate_text:
        return tokens + _declared_tokens(tools, schema or None, count)
    return tokens + for_whole(_declared_tokens, tools, None, count) if tools else tokens


def _declared_tokens(tools: list[Tool], schema: Json | None, count: Counter) -> int:
    texts: list[str] = []
    for tool in tools:
        texts += (tool.name, tool.description)
        if tool.schema:
            texts.append(codec.encode_text(tool.schema))
    if schema:
        texts.append(codec.encode_text(schema))
    return count(" ".join(texts)) if texts else 0


def pairs(text: str) -> bytes:
    """A byte for each character: the kind before it, then its own. Text starts after a space."""
    kinds = _kinds(text)
    number = int.from_bytes(kinds)
    return (number >> 4 | number).to_bytes(len(kinds))


def _kinds(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass").translate(_KIND_OF, _CONTINUATIONS)


def _joined(rows: list[Texts]) -> str:
    return " ".join(chain.from_iterable(map(_ITEMS, rows)))


def _read_whole(text: str) -> int:
    return (sum(pairs(text).translate(_PRICES)) + 99) // 100


def _estimate_by_sampling(rows: list[Texts], length: int) -> int:
    """Price pairs spread evenly over the whole text, so each stretch counts for its length.

    Repetitive text can have the same period as one stride, so take the median of three primes.
    """
    first = min(bisect_left(_STRIDES, length // _SAMPLE), len(_STRIDES) - 3)
    strides, start, samples = _STRIDES[first : first + 3], 0, []
    for row in filter(_WIDTH, rows):
        samples.append(row.sample(strides, start, start + row.width > length))
        start += row.width
    estimates = [
        sum(prices) * length // (100 * len(range(0, length - 1, stride)))
        for stride, *prices in zip(strides, *samples, strict=True)
    ]
    return sorted(estimates)[1]


def _price_every(stride: int, text: str, first: int) -> int:
    before, after = _kinds(text[first:-1:stride]), _kinds(text[first + 1 :: stride])
    sample = (int.from_bytes(before) << 4 | int.from_bytes(after)).to_bytes(len(after))
    return sum(sample.translate(_PRICES))


def _gather(parts: Iterable[Part], texts: list[str]) -> int:
    """Add the parts' text to `texts`, and return the tokens of all that is not text."""
    tokens = 0
    for part in parts:
        if type(part) is Text:
            texts.append(part.text)
        elif type(part) is Result:
            tokens += RESULT_FRAME
            if len(part.call_id) > _USUAL_ID:
                texts.append(part.call_id)
            if len(part.parts) == 1 and type(only := part.parts[0]) is Text:
                texts.append(only.text)
            else:
                tokens += _gather(part.parts, texts)
        elif type(part) is Call:
            texts += (part.name, part.arguments)
            if len(part.id) > _USUAL_ID:
                texts.append(part.id)
            tokens += CALL_FRAME
        elif type(part) is Reasoning:
            texts.append(part.text)
        elif type(part) is Media:
            tokens += media_tokens(part)
        elif type(part) is Foreign:
            tokens += _gather_foreign(part, texts)
    return tokens


def is_base64(text: str) -> bool:
    return bool(_BASE64.match(text))


def _gather_foreign(part: Foreign, texts: list[str]) -> int:
    """Strings count as text, except base64, which may be encrypted text or an attachment."""
    tokens = 0
    pending: list[Any] = [part.source]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (*value, *value.values())
        elif isinstance(value, list):
            pending += value
        elif not isinstance(value, str):
            tokens += 1
        elif is_base64(value):
            tokens += min(len(value) // 5, UNKNOWN_SIZE_TOKENS)
        else:
            texts.append(value)
    return tokens
