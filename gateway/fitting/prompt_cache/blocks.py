"""The blocks of a rendered body, in any dialect, and the breakpoints on them."""

from collections.abc import Iterator
from typing import Any

from gateway.core.conversation import Json
from gateway.core.segments import segments_of, with_segments_of
from gateway.dialects.breakpoints import CACHE_CONTROL, FIELDS, OPENAI_FIELD

Path = tuple[str | int, ...]  # the keys that lead from the body to an object in it

REQUEST: Path = ()
# How many turns before a place are searched for a block that can have a breakpoint.
_NEARBY = 8

_SECTIONS = ("tools", "system", "messages", "input")  # in the order that a model reads them
_NESTED = ("content", "output", "tool_calls")
_CARRIERS = {
    *("text", "image", "document", "tool_use", "tool_result"),
    *("image_url", "file", "input_text", "input_image", "input_file"),
}
_NEVER = ("thinking", "redacted_thinking", "output_text")


class Blocks:
    """A body shares its objects with the client's, so each is copied before its first change."""

    def __init__(self, body: Json) -> None:
        self._body = body
        self._copies: dict[int, Any] = {}
        self._last_of: dict[int, Path | None] = {}  # so that each turn is searched once
        self._section = "messages" if "messages" in body else "input"
        self.turns: list[Json] = body[self._section]

    def breakpoints(self) -> list[tuple[Path, str, Any]]:
        """Each one's place, field and value, in the order of the prompt."""
        found: list[tuple[Path, str, Any]] = []
        for section in _SECTIONS:
            if isinstance(items := self._body.get(section), list):
                found += _in_section(items, section, 2 if section == self._section else 0)
        if CACHE_CONTROL in self._body:
            found.append((REQUEST, CACHE_CONTROL, self._body[CACHE_CONTROL]))
        return found

    def carrier(self, path: Path) -> Path | None:
        """The place itself if it can have a breakpoint, or else the end of its turn."""
        if path[0] != self._section:
            return path if _may_keep(self._at(path)) else None
        if len(path) > 2 and path[2] != "tool_calls" and _may_keep(self._at(path)):
            return path
        if (turn := int(path[1])) not in self._last_of:
            self._last_of[turn] = next(self.ends(turn + 1), None)
        return self._last_of[turn]

    def ends(self, turns: int) -> Iterator[Path]:
        """The blocks that can have a breakpoint, backwards from the end of so many turns."""
        for at in reversed(range(turns)[-_NEARBY:]):
            turn = self.turns[at]
            if self._section == "input" and turn.get("role") == "assistant":
                continue
            field = "output" if "output" in turn else "content"
            yield from _ends(turn.get(field), (self._section, at, field))

    def system_end(self) -> Path | None:
        if self._body.get("system"):
            return next(_ends(self._body["system"], ("system",)), None)
        roles = (turn.get("role") for turn in self.turns)
        others = (at for at, role in enumerate(roles) if role not in ("system", "developer"))
        return next(self.ends(next(others, 0)), None)

    def tools_end(self) -> Path | None:
        tools = self._body.get("tools") or []
        loaded = (at for at in reversed(range(len(tools))) if not tools[at].get("defer_loading"))
        return next((("tools", at) for at in loaded), None)

    def text(self, path: Path) -> Any:
        content = self._at(path[:-1])
        return content if type(content) is str else content[path[-1]].get("text")

    def edit(self, path: Path) -> Any:
        """An object that may be changed. Content that is a string becomes its one block."""
        node: Any = self._body
        for key in path:
            child = node[key]
            if type(child) is str:
                kind = "input_text" if self._section == "input" else "text"
                child = [{"type": kind, "text": child}]
            elif id(child) not in self._copies:
                child = child.copy()
            self._copies[id(child)] = node[key] = child
            node = child
        return node

    def keep_segments(self) -> None:
        """Call it after the edits, so that the turns which had none are not encoded again."""
        self._body[self._section] = with_segments_of(self.turns, self._body[self._section])

    def _at(self, path: Path) -> Any:
        node: Any = self._body
        for key in path:
            node = node[key]
        return node


def position(path: Path) -> tuple[float, ...]:
    """Sorts places as the prompt has them. A block ends after the blocks inside it."""
    section = _SECTIONS.index(str(path[0])) if path else len(_SECTIONS)
    return section, *(key for key in path if type(key) is int), float("inf")


def _in_section(items: list[Json], section: str, depth: int) -> Iterator[tuple[Path, str, Any]]:
    start = 0
    for segment in segments_of(items):
        for (at, *inner), field, value in segment.result(_in_segment, depth):
            yield (section, start + int(at), *inner), field, value
        start += len(segment.items)


def _in_segment(items: list[Json], depth: int) -> list[tuple[Path, str, Any]]:
    found: list[tuple[Path, str, Any]] = []
    _gather(items, (), found, depth)
    return found


def _gather(items: list[Any], path: Path, found: list[tuple[Path, str, Any]], depth: int) -> None:
    for at, item in enumerate(items):
        if type(item) is not dict:
            continue
        for field in _NESTED if depth else ():
            if type(inner := item.get(field)) is list:
                _gather(inner, (*path, at, field), found, depth - 1)
        if CACHE_CONTROL in item or OPENAI_FIELD in item:
            found += [((*path, at), field, item[field]) for field in FIELDS if field in item]


def _ends(content: Any, path: Path) -> Iterator[Path]:
    if type(content) is str and not _is_blank(content):
        yield (*path, 0)
    elif type(content) is list:
        for at in reversed(range(len(content))):
            block = content[at]
            if type(block) is dict and str(block.get("type")) in _CARRIERS and _may_keep(block):
                yield (*path, at)


def _may_keep(block: Json) -> bool:
    return block.get("type") not in _NEVER and not _is_blank(block.get("text"))


def _is_blank(text: Any) -> bool:
    return type(text) is str and (not text or text.isspace())
