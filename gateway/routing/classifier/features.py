"""Turns a text into the features that the classifier weighs, at a cost bounded on any length.

People put their request first or last, and paste material between. So a text is cut into a lead,
a middle and a tail, each scaled by its own size: a long paste cannot outvote a short instruction.
N-grams learn the wordings of the training data; cues (families of words) carry that to others.
"""

import re
from collections.abc import Collection, Mapping
from itertools import combinations
from math import log, sqrt
from operator import add

from msgspec import Struct

UNIT = 128  # a scale of 1; scales are integers so that scoring stays in integers

_HEAD_BYTES, _TAIL_BYTES = 420, 180
_LEAD_TOKENS, _TAIL_TOKENS = 28, 20
_FENCE_REACH = 8000
_PAIRED_CUES = 7
_PASSAGE_BYTES = 250

_NUMBER = re.compile(r"\d[\d.,]*\d|\d")
_TOKEN = re.compile(r"[a-z]+|[^ \t\r]")
_LEAD_END = re.compile(r"[\n：。？！]|[:.?!]\s")
_STOPS = frozenset("\n.?!。？！")

Block = tuple[Collection[str], int]  # features, and the scale that they share


class Sketch(Struct):
    blocks: list[Block]
    window: str  # the part of the text that was read, in lower case
    lead: set[str]
    grams: set[str]


class Lexicon:
    """Finds cues. Each family is a string of phrases, with `~` for a space inside one."""

    def __init__(self, families: Mapping[str, str]) -> None:
        self._short: dict[str, str] = {}
        # A phrase of three tokens or more is found by its first two, then confirmed in the text.
        self._long: dict[str, list[tuple[str, str]]] = {}
        for cue, phrases in families.items():
            for phrase in phrases.split():
                self._add(phrase.replace("~", " "), cue)
        self._keys = frozenset(self._short) | frozenset(self._long)

    def _add(self, phrase: str, cue: str) -> None:
        tokens = _TOKEN.findall(phrase)
        key = "".join(tokens[:2])
        if len(tokens) > 2:
            self._long.setdefault(key, []).append((phrase, cue))
            return
        self._short[key] = cue
        if len(key) > 3 and key.isascii() and key.isalpha():
            self._short.setdefault(key + "s", cue)

    def find(self, grams: set[str], window: str) -> list[str]:
        """One cue for each distinct phrase present."""
        hits = grams & self._keys
        found = [self._short[key] for key in hits if key in self._short]
        for key in self._long.keys() & hits:
            found += [cue for phrase, cue in self._long[key] if phrase in window]
        return found


def sketch(text: str, lexicon: Lexicon) -> Sketch:
    window, size = _window(text)
    plain, numbers = _NUMBER.subn("0", window)
    stop = _LEAD_END.search(plain, 2)
    cut = stop.end() if stop else len(plain)
    opening = _TOKEN.findall(plain, 0, cut)
    rest = opening[_LEAD_TOKENS:] + _TOKEN.findall(plain, cut)
    del opening[_LEAD_TOKENS:]
    last = _last_sentence(rest)
    lead, middle, tail = _grams(opening), _grams(rest[:last]), _grams(rest[last:])

    grams = lead.union(middle, tail) if rest else lead
    # Puzzles and word problems name the same few things again and again.
    variety = 4 * len(grams) // (len(opening) + len(rest) + 1)

    ending = (rest or opening or [""])[-1]
    introduces = bool(rest) and stop is not None and stop[0][0] in ":：\n"
    shape = "pasted" if introduces else "prose" if rest else "single"
    marks = {
        f"shape {shape}",
        f"size {size.bit_length()} {window.isascii()}",
        f"variety {variety} {size.bit_length()}",
        f"numbers {min(numbers, 4)}",
        f"first {''.join(opening[:1])}",
        f"opens {''.join(opening[:2])}",
        f"ends {ending if ending in _STOPS else ''}",
    }
    if text.find("```", 0, _FENCE_REACH) >= 0:
        marks.add("has fence")

    first = lexicon.find(lead, plain)
    final = lexicon.find(tail, plain) if tail else []
    between = lexicon.find(middle, plain) if middle else []
    _mark_request(marks, first, final, shape, min(numbers, 2))
    marks.update(_count_cues(first + between + final))
    if rest and size > _PASSAGE_BYTES and "\n" in plain:
        marks.add(f"passage {'?' in lead or '？' in lead} {'?' in tail or '？' in tail}")

    blocks: list[Block] = [
        (marks, UNIT // 3),
        (lead, int(2.0 * UNIT / sqrt(len(lead) + 4))),
        (("log size",), int(UNIT * log(min(size, 4000) / 100 + 0.1))),
        (("log numbers",), int(UNIT * log(min(numbers, 16) + 1))),
    ]
    if rest:
        blocks.append((tail, int(1.4 * UNIT / sqrt(len(tail) + 8))))
        blocks.append((middle, int(1.2 * UNIT / sqrt(len(middle) + 16))))
    return Sketch(blocks, window, lead, grams)


def _count_cues(cues: list[str]) -> list[str]:
    marks = []
    for cue in set(cues):
        marks.append("any " + cue)
        if (count := cues.count(cue)) > 1:
            marks.append("two " + cue)
            if count > 3:
                marks.append("many " + cue)
    return marks or ["no cue"]


def _mark_request(
    marks: set[str], first: list[str], final: list[str], shape: str, numbers: int
) -> None:
    for cue in first:
        marks.add("lead " + cue)
        marks.add(f"{shape} {cue}")
    asked = sorted({*first, *final})[:_PAIRED_CUES]
    for cue in asked:
        marks.add("asks " + cue)
        marks.add(f"{numbers} {cue}")
    marks.update(map(" ".join, combinations(asked, 2)))


def _window(text: str) -> tuple[str, int]:
    """Both ends of a text, and its size. Bytes measure English and Chinese about alike."""
    head = text[: _HEAD_BYTES + _TAIL_BYTES + 1].encode(errors="ignore")
    if len(head) <= _HEAD_BYTES + _TAIL_BYTES and len(text) <= _HEAD_BYTES + _TAIL_BYTES:
        return head.decode().strip().lower(), len(head)
    size = len(text) * len(head) // min(len(text), _HEAD_BYTES + _TAIL_BYTES + 1)
    tail = text[-_TAIL_BYTES:].encode(errors="ignore")[-_TAIL_BYTES:]
    return (head[:_HEAD_BYTES] + b" " + tail).decode(errors="ignore").strip().lower(), size


def _last_sentence(tokens: list[str]) -> int:
    earliest = max(len(tokens) - _TAIL_TOKENS, 0)
    for index in range(len(tokens) - 5, earliest - 1, -1):
        if tokens[index] in _STOPS:
            return index + 1
    return earliest


def _grams(tokens: list[str]) -> set[str]:
    # Marks hold a space and n-grams never do, so one table serves both.
    return {*tokens, *map(add, tokens, tokens[1:])}
