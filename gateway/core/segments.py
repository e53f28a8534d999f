"""Lists in segments, so that the work on a history's unchanged part is done once.

An agent sends its whole history with each turn. The segments that it has sent before come from the
prefix cache, and each remembers what functions returned for it. A function that is marked here:

- takes the list first, and depends on nothing but its arguments;
- has a result for the whole list that follows from those for its segments, wherever they are cut;
- changes neither the list nor what is in it, since other requests may be using them.

Given a plain list, such a function is simply called.
"""

from collections.abc import Callable, Iterable
from functools import reduce, wraps
from itertools import count
from operator import iadd, is_, itemgetter
from typing import Any, Generic, TypeVar, TypeVarTuple

from gateway.core.parsed_size import size_of
from gateway.core.warnings import WarningCode, Warnings

_BOOKKEEPING_BYTES = 2_048  # of a segment and its small results

Item = TypeVar("Item")
Other = TypeVar("Other")
Value = TypeVar("Value")
Args = TypeVarTuple("Args")


class _Facts(dict[Callable[[list[Any]], Any], Any]):
    """What functions of the items alone return. One that is known is read without Python code."""

    __slots__ = ("of",)
    of: list[Any]

    def __missing__(self, function: Callable[[list[Any]], Any]) -> Any:
        value = self[function] = function(self.of)
        return value


class Segment(Generic[Item]):
    """Some items in a row, and each function's result for the arguments that it last had."""

    __slots__ = ("_derived", "_returned", "facts", "items", "own_bytes", "source")

    def __init__(
        self, items: list[Item], own_bytes: int = 0, source: list[Any] | None = None
    ) -> None:
        self.items = items
        self.source = source  # the JSON that they were parsed from
        self.own_bytes = own_bytes  # beyond those of the segment that it was derived from
        self.facts = _Facts()
        self.facts.of = items
        self._returned: dict[object, tuple[tuple[Any, ...], Any]] = {}
        self._derived: dict[object, tuple[tuple[Any, ...], Any]] = {}

    def result(self, function: Callable[[list[Item], *Args], Value], *args: *Args) -> Value:
        known = self._returned.get(function)
        if known is None or known[0] != args:
            known = self._returned[function] = args, function(self.items, *args)
        return known[1]

    def derive(self, function: Callable[[list[Item], *Args], Value], *args: *Args) -> Value:
        """Like `result`, for a function that gives a segment, which counts towards `size`."""
        known = self._derived.get(function)
        if known is None or known[0] != args:
            known = self._derived[function] = args, function(self.items, *args)
        return known[1]

    def rewrite(
        self,
        function: Callable[[list[Item], Warnings, *Args], list[Other]],
        warnings: Warnings,
        *args: *Args,
    ) -> "Segment[Other]":
        """Like `derive`, for a function that makes a list. Its warnings are given each time."""
        known = self._derived.get(function)
        if known is None or known[0] != args:
            recorder = _Recorder()
            items = function(self.items, recorder, *args)
            known = args, _Rewritten(items, items is self.items, recorder)
        rewritten = known[1]
        self._derived[function] = args, rewritten  # equal ones would hold an earlier request's text
        for code, detail in rewritten.warnings:
            warnings.add(code, detail)
        result: Segment[Any] = self if rewritten.is_unchanged else rewritten
        return result

    def hold(
        self, name: object, inputs: tuple[Any, ...], size: int, make: Callable[[], Value]
    ) -> Value:
        """A value of other things than the items, made again if they change. It takes `size`."""
        known = self._derived.get(name)
        if known is None or known[0] != inputs:
            known = self._derived[name] = inputs, Segment([make()], size)
        held: Segment[Value] = known[1]
        return held.items[0]

    def counted(self) -> "Segment[Item]":
        """For a provider's form, which may have joined or parsed the texts that it is made from."""
        self.own_bytes = self.facts[size_of]
        return self

    def size(self) -> int:
        size = _BOOKKEEPING_BYTES + self.own_bytes
        for _, segment in list(self._derived.values()):  # a thread may be adding one
            size += segment.size()
        return size


class Segmented(list[Item]):
    """A list that knows its segments. It is never changed, and a copy is a plain list."""

    __slots__ = ("facts", "segments")

    def __init__(self, segments: Iterable[Segment[Item]]) -> None:
        self.segments = [segment for segment in segments if segment.items]
        self.facts = [segment.facts for segment in self.segments]
        for segment in self.segments:
            self.extend(segment.items)


def segments_of(items: list[Item]) -> list[Segment[Item]]:
    return items.segments if type(items) is Segmented else [Segment(items)]


def by_segment(
    combine: Callable[[list[Any]], Any],
) -> Callable[[Callable[[list[Item]], Value]], Callable[[list[Item]], Value]]:
    """Marks a function whose result is `combine` of its results for the segments."""

    def mark(function: Callable[[list[Item]], Value]) -> Callable[[list[Item]], Value]:
        result_in = itemgetter(function)

        @wraps(function)
        def remembering(items: list[Item]) -> Any:
            if type(items) is not Segmented:
                return function(items)
            return combine([*map(result_in, items.facts)])

        return remembering

    return mark


def for_whole(
    function: Callable[[list[Item], *Args], Value], items: list[Item], *args: *Args
) -> Value:
    """Calls a function that needs the whole list. Only a list of one segment remembers that."""
    if type(items) is Segmented and len(items.segments) == 1:
        return items.segments[0].result(function, *args)
    return function(items, *args)


def lasting_segment(items: list[Item]) -> Segment[Item] | None:
    """One that the next request will most likely have too, as only the ends are ever new."""
    if type(items) is not Segmented or len(items.segments) < 2:
        return None
    return items.segments[1 if len(items.segments) > 2 else 0]


def concatenated(lists: list[list[Item]]) -> list[Item]:
    return reduce(iadd, lists, [])


def rewrites_by_segment(
    function: Callable[[list[Item], Warnings, *Args], list[Other]],
) -> Callable[[list[Item], Warnings, *Args], list[Other]]:
    """Marks a function that makes a list from a list."""

    @wraps(function)
    def remembering(items: list[Item], warnings: Warnings, *args: *Args) -> list[Other]:
        if type(items) is not Segmented:
            return function(items, warnings, *args)
        segments = [segment.rewrite(function, warnings, *args) for segment in items.segments]
        return items if segments == items.segments else Segmented(segments)

    return remembering


def renders_by_segment(
    function: Callable[[list[Item], Warnings, *Args], list[Other]],
) -> Callable[[list[Item], Warnings, *Args], list[Other]]:
    """Marks a function that makes a provider's JSON, which counts towards a segment's size."""

    @wraps(function)
    def counting(items: list[Item], warnings: Warnings, *args: *Args) -> list[Other]:
        if type(items) is not Segmented:
            return function(items, warnings, *args)
        return Segmented(
            [segment.rewrite(function, warnings, *args).counted() for segment in items.segments]
        )

    return counting


def joined_like(old: list[Any], segments: list[Segment[Item]]) -> list[Item]:
    """The list of some segments that were made from those of `old`. It is plain if that is."""
    return Segmented(segments) if type(old) is Segmented else segments[0].items


def with_segments_of(old: list[Item], items: list[Item]) -> list[Item]:
    """`items`, which were made from `old`, in those of its segments that they have left whole."""
    if type(old) is not Segmented or type(items) is Segmented:
        return items
    place_of = dict(zip(map(id, items), count()))
    segments, done = [], 0
    for segment in old.segments:
        start = place_of.get(id(segment.items[0]), -1)
        end = start + len(segment.items)
        if start >= done and are_same(items[start:end], segment.items):
            segments += [Segment(items[done:start]), segment] if start > done else [segment]
            done = end
    return Segmented([*segments, Segment(items[done:])])


def are_same(these: list[Item], those: list[Item]) -> bool:
    return these is those or (len(these) == len(those) and all(map(is_, these, those)))


class _Recorder(Warnings):
    __slots__ = ("given",)

    def __init__(self) -> None:
        super().__init__()
        self.given: dict[tuple[WarningCode, str], None] = {}

    def add(self, code: WarningCode, detail: str = "") -> None:
        self.given[code, detail] = None


class _Rewritten(Segment[Item]):
    __slots__ = ("is_unchanged", "warnings")

    def __init__(self, items: list[Item], is_unchanged: bool, recorder: _Recorder) -> None:
        super().__init__(items)
        self.is_unchanged, self.warnings = is_unchanged, recorder.given
