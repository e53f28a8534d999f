"""Turns a text into the features that the classifier weighs, at a cost bounded on any length.

People put their request first or last, and paste material between. So a text is cut into a lead,
a middle and a tail, and the ends count most: a long paste cannot outvote a short instruction.
N-grams learn the wordings of the training data; cues (families of words) carry that to others.
"""

import re
from collections.abc import Collection, Mapping
from math import log, sqrt
from operator import add

from msgspec import Struct

UNIT = 128  # a scale of 1; scales are integers so that scoring stays in integers

_HEAD_BYTES, _TAIL_BYTES = 360, 160
_WINDOW = _HEAD_BYTES + _TAIL_BYTES
_LEAD_TOKENS, _TAIL_TOKENS = 28, 20
_FENCE_REACH = 8000
_PASSAGE_BYTES = 250

_NUMBER = re.compile(r"\d(?:[\d.,]*\d)?")
_TOKEN = re.compile(r"[^ a-z\t\r\xa0\u3000]|[a-z]+")
_LEAD_END = re.compile(r"[\n：。？！:.?!](?:(?<![:.?!])|\s)")
_STOPS = frozenset("\n.?!。？！")

_LEAD_SCALES = [int(2.0 * UNIT / sqrt(count + 4)) for count in range(2 * _LEAD_TOKENS)]
_TAIL_SCALES = [int(1.4 * UNIT / sqrt(count + 8)) for count in range(2 * _TAIL_TOKENS)]
_NUMBER_SCALES = [int(UNIT * log(min(count, 16) + 1)) for count in range(_WINDOW + 2)]

Block = tuple[Collection[str], int]  # features, and the scale that they share


class Sketch(Struct):
    blocks: list[Block]
    window: str  # the part of the text that was read, in lower case
    size: int  # of the whole text, in bytes
    lead: set[str]
    grams: set[str]


class _Cue(Struct):
    """The features of one family, spelt once so that no request builds a string for them."""

    once: str
    twice: str
    often: str
    by_zone: tuple[tuple[str, ...], ...]


class Lexicon:
    """Finds cues. Each family is a string of phrases, with `~` for a space inside one."""

    def __init__(self, families: Mapping[str, str]) -> None:
        self._short: dict[str, _Cue] = {}
        # A phrase of three tokens or more is found by its first two, then confirmed in the text.
        self._long: dict[str, list[tuple[str, _Cue]]] = {}
        for name, phrases in families.items():
            once, asks = f"any {name}", f"asks {name}"
            by_zone = ((once, asks, f"lead {name}"), (once,), (once, asks))
            cue = _Cue(once, f"two {name}", f"many {name}", by_zone)
            for phrase in phrases.split():
                self._add(phrase.replace("~", " "), cue)
        self._keys = frozenset(self._short) | frozenset(self._long)

    def _add(self, phrase: str, cue: _Cue) -> None:
        tokens = _TOKEN.findall(phrase)
        key = "".join(tokens[:2])
        if len(tokens) > 2:
            self._long.setdefault(key, []).append((phrase, cue))
            return
        self._short[key] = cue
        if len(key) > 3 and key.isascii() and key.isalpha():
            self._short.setdefault(key + "s", cue)

    def mark(self, marks: set[str], zones: tuple[set[str], ...], window: str) -> None:
        """Adds the cues of the lead, the middle and the tail, and how often each occurs."""
        for zone, grams in enumerate(zones):
            for key in grams & self._keys:
                cue = self._short.get(key)
                for phrase, longer in self._long.get(key, ()):
                    if phrase in window:
                        cue = longer
                if cue is not None:
                    if cue.once in marks:
                        marks.add(cue.often if cue.twice in marks else cue.twice)
                    marks.update(cue.by_zone[zone])


def sketch(text: str, lexicon: Lexicon) -> Sketch:
    window, size = _window(text)
    plain, numbers = _NUMBER.subn("0", window)
    stop = _LEAD_END.search(plain, 2)
    cut = stop.end() if stop else len(plain)
    opening = _TOKEN.findall(plain, 0, cut) or [""]
    rest = opening[_LEAD_TOKENS:] + _TOKEN.findall(plain, cut)
    del opening[_LEAD_TOKENS:]
    grams = lead = _grams(opening)

    # Marks hold a space and n-grams never do, so one table serves both.
    marks = {"first " + opening[0], "opens " + "".join(opening[:2])}
    blocks: list[Block] = [
        (marks, UNIT // 3),
        (lead, _LEAD_SCALES[len(lead)]),
        (("log size",), int(UNIT * log(min(size, 4000) / 100 + 0.1))),
    ]
    if numbers:
        marks.add(f"numbers {min(numbers, 4)}")
        blocks.append((("log numbers",), _NUMBER_SCALES[numbers]))
    if rest:
        last = _last_sentence(rest)
        middle, tail = _grams(rest[:last]), _grams(rest[last:])
        grams = lead.union(middle, tail)
        # The middle's n-grams were found to add time and no accuracy; only its cues count.
        blocks.append((tail, _TAIL_SCALES[len(tail)]))
        lexicon.mark(marks, (lead, middle, tail), plain)
        marks.add("shape pasted" if stop and stop[0][0] in ":：\n" else "shape prose")
        if size > _PASSAGE_BYTES and "\n" in plain:
            marks.add(f"passage {'?' in lead or '？' in lead} {'?' in tail or '？' in tail}")
        if "`" in grams or (size > _WINDOW and text.find("```", 0, _FENCE_REACH) >= 0):
            marks.add("has backticks")
    else:
        lexicon.mark(marks, (lead,), plain)
        marks.add("shape single")
    # Puzzles and word problems name the same few things again and again.
    marks.add(f"variety {4 * len(grams) // (len(opening) + len(rest) + 1)} {size.bit_length()}")
    marks.add("ends " + plain[-1:] if plain[-1:] in _STOPS else "ends open")
    return Sketch(blocks, window, size, lead, grams)


def _window(text: str) -> tuple[str, int]:
    """Both ends of a text, and its size. Bytes measure English and Chinese about alike."""
    head = text[: _WINDOW + 1].encode(errors="replace")
    if len(head) <= _WINDOW:
        return text.strip().lower(), len(head)
    size = len(text) * len(head) // min(len(text), _WINDOW + 1)
    tail = text[-_TAIL_BYTES:].encode(errors="replace")[-_TAIL_BYTES:]
    return (head[:_HEAD_BYTES] + b" " + tail).decode(errors="ignore").strip().lower(), size


def _last_sentence(tokens: list[str]) -> int:
    earliest = max(len(tokens) - _TAIL_TOKENS, 0)
    for index in range(len(tokens) - 5, earliest - 1, -1):
        if tokens[index] in _STOPS:
            return index + 1
    return earliest


def _grams(tokens: list[str]) -> set[str]:
    return {*tokens, *map(add, tokens, tokens[1:])}
