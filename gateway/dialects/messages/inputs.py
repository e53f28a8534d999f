"""A request's messages as turns. One that holds tool results and more becomes two turns."""

from typing import Any

from gateway.core import codec
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Text,
)
from gateway.core.errors import invalid
from gateway.core.segments import Segment
from gateway.dialects.fields import an_object, optional, required
from gateway.dialects.messages.blocks import THINKING_BLOCKS, signature_of

_UNTRANSLATED = frozenset({"cache_control", "citations", "context", "is_error"})


class Inputs(Segment[Message]):
    """Parses a Messages request's system prompt and messages into the neutral form."""

    def __init__(self, source: list[Any] | None = None) -> None:
        super().__init__([], source=source)
        self.untranslated_fields: set[str] = set()  # fields of blocks that no other dialect has
        self._calls = self._results = 0  # in the message being read

    def add_system(self, system: Any) -> None:
        self.items.append(Message("system", self._parts(system, "system", ""), system))

    def add(self, written: Any, path: str) -> None:
        source = an_object(written, path)
        role: Any = source.get("role")
        pinned = source.get("pinned") is True
        if role not in ("user", "assistant", "system"):
            raise invalid(f"{path}.role", "must be user, assistant or system")
        self._calls = self._results = 0
        parts = self._parts(source.get("content"), f"{path}.content", role) or [Text("")]
        if self._results == len(parts):
            role = "tool"
        elif self._results:
            results: list[Part] = [part for part in parts if type(part) is Result]
            self.items.append(Message("tool", results, source, pinned=pinned))
            parts = [part for part in parts if type(part) is not Result]
        self.items.append(Message(role, parts, source, pinned=pinned))

    def _parts(self, content: Any, path: str, role: str) -> list[Part]:
        if type(content) is str:
            return [Text(content)]
        if type(content) is not list:
            raise invalid(path, "must be a string or an array of blocks")
        return [self._part(block, f"{path}[{at}]", role) for at, block in enumerate(content)]

    def _part(self, written: Any, path: str, role: str) -> Part:
        block = an_object(written, path)
        kind = required(block, "type", str, path)
        if not _UNTRANSLATED.isdisjoint(block):
            self.untranslated_fields.update(filter(block.get, _UNTRANSLATED))
        if kind == "text":
            return Text(required(block, "text", str, path), block)
        if kind == "tool_use":
            return self._call(block, path, role)
        if kind == "tool_result":
            return self._result(block, path, role)
        if kind in THINKING_BLOCKS:
            return Reasoning(optional(block, "thinking", str, path) or "", signature_of(block))
        part = _media(block, path) if kind in ("image", "document") else Foreign(path, block)
        if type(part) is Text and block.get("title"):
            self.untranslated_fields.add("title")
        return part

    def _call(self, block: Json, path: str, role: str) -> Call:
        if role != "assistant":
            raise invalid(f"{path}.type", "may be tool_use only in a turn of the assistant")
        call_id, name = required(block, "id", str, path), required(block, "name", str, path)
        arguments = codec.encode_text(required(block, "input", dict, path))
        self._calls += 1
        return Call(call_id, name, arguments, self._calls - 1, source=block)

    def _result(self, block: Json, path: str, role: str) -> Result:
        if role != "user":
            raise invalid(f"{path}.type", "may be tool_result only in a turn of the user")
        parts = self._parts(block.get("content") or "", f"{path}.content", "")
        failed = bool(optional(block, "is_error", bool, path))
        self._results += 1
        return Result(required(block, "tool_use_id", str, path), parts, failed, block)


def _media(block: Json, path: str) -> Part:
    source, inner = required(block, "source", dict, path), f"{path}.source"
    form, url = required(source, "type", str, inner), ""
    if form == "text":
        return Text(required(source, "data", str, inner), block)
    if form == "base64":
        media_type = required(source, "media_type", str, inner)
        url = f"data:{media_type};base64,{required(source, 'data', str, inner)}"
    elif form == "url":
        url = required(source, "url", str, inner)
    elif form != "file":
        return Foreign(path, block)
    name = optional(block, "title", str, path) or ""
    file_id = required(source, "file_id", str, inner) if form == "file" else ""
    return Media("image" if block["type"] == "image" else "file", url, name, file_id, block)
