"""A request's input items as turns. A turn's source is the list of its items."""

from typing import Any

from gateway.core import codec
from gateway.core.conversation import (
    Foreign,
    Json,
    Media,
    Message,
    Part,
    Reasoning,
    Result,
    Role,
    Text,
    Tool,
)
from gateway.core.errors import invalid
from gateway.core.segments import by_segment
from gateway.dialects.fields import MAX_TOOLS, an_object, bounded, optional, required
from gateway.dialects.responses import items
from gateway.dialects.responses.tools import COMPUTERS, read_tools

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_RESULTS = {"tool_search_output", *(f"{kind}_output" for kind in items.PAYLOADS)}
_OUTPUTS = tuple(f"{kind}_output" for kind in items.NAMED)
_FROM_CLIENT = ("computer_call_output", "mcp_approval_response")
DECLARING = ("additional_tools", "tool_search_output")


@by_segment(any)
def any_declares(written: list[Any]) -> bool:
    return any(type(item) is dict and item.get("type") in DECLARING for item in written)


def computers(parent: Json, path: str) -> list[str]:
    """The fields of the tools that no other dialect has. They must have been parsed."""
    field, tools = f"{path}.tools" if path else "tools", parent.get("tools") or ()
    return [f"{field}[{at}]" for at, tool in enumerate(tools) if tool["type"] in COMPUTERS]


def may_cut(before: Json, item: Json) -> bool:
    """Whether the assistant's turn begins between two items, so that they are parsed apart."""
    is_result = before.get("type") in _OUTPUTS and "environment" not in before
    is_assistants = item.get("type") in ("reasoning", *items.NAMED) or _says(item, "assistant")
    return (is_result or _says(before, "user")) and is_assistants and not items.is_reference(item)


def _says(item: Json, role: str) -> bool:
    return item.get("type") in (None, "message") and item.get("role") == role


class Inputs:
    """Parses a Responses request's input items and tools into the neutral form."""

    def __init__(self, tools: list[Tool]) -> None:
        self.messages: list[Message] = []
        self.foreign: list[str] = []  # items' tools that no other dialect has
        self.has_references = False
        self.tools = tools
        self._names = {tool.name for tool in tools}
        self._calls = 0
        self._results_at = 0  # just past the latest assistant turn and the results that it has

    def declare(self, parent: Json, path: str) -> list[str]:
        """Registers the request's tools, or those that an item adds. Returns their names."""
        field = f"{path}.tools" if path else "tools"
        names = []
        for at, item in enumerate(
            bounded(optional(parent, "tools", list, path) or [], field, MAX_TOOLS)
        ):
            for tool in read_tools(item, f"{field}[{at}]"):
                if tool.kind == "hosted" or tool.name not in self._names:
                    self.tools.append(tool)
                self._names.add(tool.name)
                names += [tool.name] if tool.kind != "hosted" else []
            bounded(self.tools, field, MAX_TOOLS)
        self.foreign += computers(parent, path)
        return names

    def add_all(self, written: list[Any], start: int) -> None:
        for at, item in enumerate(written, start):
            self._add(item, f"input[{at}]")

    def _add(self, written: Any, path: str) -> None:
        item = an_object(written, path)
        kind = optional(item, "type", str, path) or "message"
        if items.is_reference(item):
            required(item, "id", str, path)  # the store replaces it, and we are called again
            self.has_references = True
        elif kind == "message":
            self._add_message(item, path)
        elif kind == "reasoning":
            self._add_assistant_part(
                Reasoning(items.reasoning_text(item), items.signature_of(item)), item
            )
        elif kind in items.PAYLOADS and not items.ran_at_provider(item):
            self._add_call(item, path)
        elif kind in _RESULTS and not items.ran_at_provider(item):
            self._begin("tool", [self._result(item, path)], item)
        elif kind == "additional_tools":
            self._begin("system", [Text(self._declare_as_text(item, path))], item)
        elif kind in _FROM_CLIENT:
            self._begin("user", [Foreign(path, item)], item)
        else:
            if kind in DECLARING:
                self.declare(item, path)
            self._add_assistant_part(Foreign(path, item), item)

    def _begin(self, role: Role, parts: list[Part], item: Json) -> None:
        """Starts a turn. A result is moved next to its call, as other dialects require."""
        moves = role == "tool" and self._results_at
        at = self._results_at if moves else len(self.messages)
        self.messages.insert(at, Message(role, parts, [item], pinned=item.get("pinned") is True))
        if moves or role == "assistant":
            self._results_at = at + 1
        self._calls = 0

    def _add_assistant_part(self, part: Part, item: Json) -> None:
        """The assistant's items in a row are one turn."""
        if self.messages and (turn := self.messages[-1]).role == "assistant":
            turn.parts.append(part)
            turn.source.append(item)
            turn.pinned |= item.get("pinned") is True
        else:
            self._begin("assistant", [part], item)

    def _add_message(self, item: Json, path: str) -> None:
        role = _ROLES.get(required(item, "role", str, path))
        if role is None:
            raise invalid(f"{path}.role", "must be system, developer, user or assistant")
        parts = self._parts(item.get("content"), f"{path}.content")
        if role != "assistant":
            self._begin(role, parts or [Text("")], item)
        elif len(texts := [part.text for part in parts if type(part) is Text]) == len(parts):
            self._add_assistant_part(Text("".join(texts), item), item)
        else:
            self._add_assistant_part(Foreign(path, item), item)

    def _add_call(self, item: Json, path: str) -> None:
        required(item, "call_id", str, path)
        if item["type"] in items.NAMED:
            required(item, "name", str, path)
        call = items.read_call(item, 0)
        self._add_assistant_part(call, item)
        call.index, self._calls = self._calls, self._calls + 1

    def _result(self, item: Json, path: str) -> Result:
        kind, output = item["type"], item.get("output")
        by_id = kind == "local_shell_call_output" and "call_id" not in item
        call_id = required(item, "id" if by_id else "call_id", str, path)
        if kind.removesuffix("_output") in items.NAMED:
            parts = self._parts(output, f"{path}.output")
        elif kind in DECLARING:
            parts = [Text(self._declare_as_text(item, path))]
        else:
            output = output or item.get("status") or ""
            parts = [Text(output if type(output) is str else codec.encode_text(output))]
        return Result(call_id, parts, item.get("status") == "failed", item)

    def _declare_as_text(self, item: Json, path: str) -> str:
        return f"These tools can now be called: {', '.join(self.declare(item, path)) or 'none'}."

    def _parts(self, content: Any, path: str) -> list[Part]:
        if type(content) is str:
            return [Text(content)]
        if type(content) is not list:
            raise invalid(path, "must be a string or an array of parts")
        return [self._part(part, f"{path}[{at}]") for at, part in enumerate(content)]

    def _part(self, written: Any, path: str) -> Part:
        part = an_object(written, path)
        kind = required(part, "type", str, path)
        if kind in ("input_text", "output_text", "text", "refusal"):
            return Text(required(part, "refusal" if kind == "refusal" else "text", str, path), part)
        if kind == "input_audio":
            audio = required(part, kind, dict, path)
            data = required(audio, "data", str, f"{path}.{kind}")
            return Media("audio", f"data:audio/{audio.get('format')};base64,{data}", source=part)
        if kind not in ("input_image", "input_file"):
            return Foreign(path, part)
        image, data, address, name, file_id = (
            optional(part, field, str, path) or ""
            for field in ("image_url", "file_data", "file_url", "filename", "file_id")
        )
        if not (url := image or data or address) and not file_id:
            raise invalid(path, "must have a URL, data or a file id")
        return Media("image" if kind == "input_image" else "file", url, name, file_id, part)
