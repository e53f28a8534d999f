"""Turns as the input items that a Responses provider takes.

No id is sent that could name something stored in the operator's account. An encrypted item keeps
its id, because its content is checked against it.
"""

from hashlib import sha256

from msgspec import Struct, structs

from gateway.config.models import Model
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
)
from gateway.core.errors import RequestError
from gateway.core.segments import (
    Segment,
    Segmented,
    by_segment,
    concatenated,
    for_whole,
    joined_like,
    segments_of,
)
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import breakpoint_of, needs_blocks, style_of
from gateway.dialects.fitting import takes_unsigned
from gateway.dialects.responses.inputs import DECLARING, any_declares
from gateway.dialects.responses.items import NAMED, PAYLOADS, signature_of, texts_of, write_call
from gateway.dialects.responses.tools import ClientTool, as_fitted

MAX_CALL_ID = 64
CONTAINER = "container"  # its name in a plan's `allow_fields`

_NEED_NO_ID = ("message", "reasoning", *NAMED, *(f"{kind}_output" for kind in NAMED))
# An item with no other fields names nothing at the provider.
_SAFE_FIELDS = {
    *("type", "role", "content", "phase", "status", "summary", "encrypted_content"),
    *("call_id", "namespace", "name", "arguments", "input", "output"),
}


def render_history(prompt: Prompt, target: Target) -> tuple[str, list[Json]]:
    """The `instructions`, and the items."""
    model, warnings, native = target.model, target.warnings, prompt.dialect == "responses"
    marks = not native and style_of(model, prompt) is not None
    tools, may_name = for_whole(_client_tools, prompt.tools), target.allows(CONTAINER)
    segments: list[Segment[Json]] = []
    kinds: dict[str, str] = {}
    count = 0
    for turns in segments_of(prompt.messages):
        written = turns.rewrite(_items, warnings, model, native, marks, tools, kinds)
        if type(prompt.messages) is Segmented:
            written = written.counted()
        segments.append(written.rewrite(_without_provider_ids, warnings, count, may_name))
        kinds, count = written.facts[_kinds], count + len(segments[-1].items)
    items = joined_like(prompt.messages, segments)
    if any_declares(items):
        items = [_with_allowed_tools(item, prompt, target) for item in items]
    return "".join(_instructions(prompt.messages)[-1:]) if native else "", items


@by_segment(concatenated)
def _instructions(messages: list[Message]) -> list[str]:
    return [message.text for message in messages if type(message.source) is str]


def _client_tools(tools: list[Tool]) -> dict[str, Tool]:
    """No more of each than its calls need, as every segment keeps these."""
    return {
        tool.name: structs.replace(tool, description="", schema=None, source=None)
        for tool in tools
        if type(tool) is ClientTool
    }


def _kinds(items: list[Json]) -> dict[str, str]:
    """The type of the item that made each call."""
    return {item["call_id"]: item["type"] for item in items if _is_call(item)}


def _is_call(item: Json) -> bool:
    return item.get("type") in PAYLOADS and type(item.get("call_id")) is str


def _items(
    messages: list[Message],
    warnings: Warnings,
    model: Model,
    native: bool,
    marks: bool,
    tools: dict[str, Tool],
    kinds: dict[str, str],
) -> list[Json]:
    writer = _Writer(Target(model, None, warnings), native, marks, tools, dict(kinds))
    return [item for message in messages for item in writer.write(message)]


class _Writer(Struct):
    """Writes turns as items, in order."""

    _target: Target
    _native: bool
    _marks: bool  # the provider takes the breakpoints of translated parts
    _tools: dict[str, Tool]
    _kinds: dict[str, str]  # of the calls so far

    def write(self, message: Message) -> list[Json]:
        items = self._items(message)
        if message.role == "assistant":
            self._kinds |= _kinds(items)
        return items

    def _items(self, message: Message) -> list[Json]:
        source = message.source if self._native else None
        if type(source) is str:
            return []  # it is the `instructions`
        if source and not message.edited and (message.role != "assistant" or _are_valid(source)):
            return list(source)
        if message.role == "assistant":
            raw = {"\n\n".join(_raw_reasoning(item)) for item in source or ()}
            return [item for part in message.parts if (item := self._assistant_item(part, raw))]
        if message.role == "tool":
            results = [part for part in message.parts if type(part) is Result]
            return [self._result(result, source[0] if source else {}) for result in results]
        first = source[0] if source and "content" in source[0] else {"role": message.role}
        return [first | {"content": self._content(message.parts)}]

    def _assistant_item(self, part: Part, raw: set[str]) -> Json | None:
        if isinstance(part, Call):
            return write_call(part, self._tools.get(part.name))
        if isinstance(part, Reasoning):
            if part.signature and part.signature.dialect == "responses":
                return part.signature.data
            # Reasoning that a client sends as `content` was written by a provider that reads it.
            reads = part.text and part.text in raw and self._target.model.provider.is_custom
            if reads or takes_unsigned(part, self._target):
                content = [{"type": "reasoning_text", "text": part.text}]
                return {"type": "reasoning", "summary": [], "content": content}
        elif isinstance(part, Text):
            item = part.source if self._native and part.source and "role" in part.source else {}
            if item and "".join(texts_of(item["content"])) == part.text:
                return item
            return item | {"role": "assistant", "content": part.text} if part.text else None
        elif isinstance(part, Foreign):
            return part.source
        else:
            self._target.warnings.add(
                WarningCode.CONTENT_DROPPED, "media in a turn of the assistant"
            )
        return None

    def _result(self, result: Result, source: Json) -> Json:
        """`source` is the client's own item, whose output a safeguard has changed."""
        kind = source.get("type") or f"{self._kinds.get(result.call_id, NAMED[0])}_output"
        output, written = self._content(result.parts), source.get("output")
        source = source and source | {"call_id": result.call_id}
        if kind == "shell_call_output" and type(written) is list and written:
            last = written[-1] if type(written[-1]) is dict else {}
            return source | {"output": [last | {"stdout": output, "stderr": ""}]}
        if source and type(written) is not str and kind not in _NEED_NO_ID:
            return source  # its output has a shape of its own
        return source | {"type": kind, "call_id": result.call_id, "output": output}

    def _content(self, parts: list[Part]) -> str | list[Json]:
        if self._marks and needs_blocks(parts):
            shown = (part for part in parts if isinstance(part, Text | Media | Foreign))
            return [self._part(part) | breakpoint_of(part) for part in shown]
        if all(type(part) is Text and not (self._native and part.source) for part in parts):
            return "\n\n".join(part.text for part in parts if type(part) is Text)
        return [self._part(part) for part in parts if isinstance(part, Text | Media | Foreign)]

    def _part(self, part: Text | Media | Foreign) -> Json:
        source = part.source if self._native and part.source else {}
        if isinstance(part, Text):
            return source | {"type": "input_text", "text": part.text}
        # Only chat has audio too, and in the same shape.
        if isinstance(part, Foreign) or "type" in source or part.kind == "audio":
            return part.source or {}
        if part.kind == "image":
            options = (part.source or {}).get("image_url")
            detail = options.get("detail") if type(options) is dict else None
            return {"type": "input_image", "image_url": part.url, "detail": detail or "auto"}
        if part.file_id:
            return {"type": "input_file", "file_id": part.file_id}
        if part.url.startswith("http"):
            return {"type": "input_file", "file_url": part.url}
        return {"type": "input_file", "filename": part.name or "file.pdf", "file_data": part.url}


def _without_provider_ids(
    items: list[Json], warnings: Warnings, start: int, may_name_container: bool
) -> list[Json]:
    kept: list[Json] = []
    for item in items:
        if item.keys() <= _SAFE_FIELDS and len(str(item.get("call_id"))) <= MAX_CALL_ID:
            kept.append(item)
        elif _names_container(item) and not may_name_container:
            warnings.add(WarningCode.PARAMETER_DROPPED, "an item that names a container")
        else:
            kept.append(_without_ids(item, start + len(kept)))
    return kept


def _without_ids(item: Json, position: int) -> Json:
    item = {field: value for field, value in item.items() if field != "pinned"}
    kind = item.get("type") or "message"
    if len(call_id := str(item.get("call_id"))) > MAX_CALL_ID:
        item["call_id"] = _masked(call_id)
    if kind in ("reasoning", "compaction") and item.get("encrypted_content"):
        return item
    if item.get("role") == "assistant" and item.get("id"):
        return item | {"id": f"msg_{position}"}  # its long form must have one
    if kind in _NEED_NO_ID:
        item.pop("id", None)
    elif kind == "local_shell_call_output":
        item.setdefault("call_id", item.get("id"))
    return item | {f: _masked(item[f]) for f in ("id", "approval_request_id") if item.get(f)}


def _with_allowed_tools(item: Json, prompt: Prompt, target: Target) -> Json:
    if item.get("type") in DECLARING and item.get("tools"):
        return item | {"tools": allowed_tools(item["tools"], prompt, target)}
    return item


def allowed_tools(written: list[Json], prompt: Prompt, target: Target) -> list[Json]:
    tools = as_fitted(written, prompt)
    if any(map(_names_container, tools)) and not target.allows(CONTAINER):
        message = "Your plan does not allow naming a container, or files for one."
        raise RequestError(400, "field_not_allowed", message, param="tools")
    return tools


def _names_container(source: Json) -> bool:
    parents = (source, source.get("container"), source.get("environment"))
    return type(source.get("container")) is str or any(
        type(parent) is dict and (parent.get("container_id") or parent.get("file_ids"))
        for parent in parents
    )


def _are_valid(items: list[Json]) -> bool:
    """Whether the assistant's items need no rewriting: reasoning is signed, calls are complete."""
    for item in items:
        kind = item.get("type")
        if kind == "reasoning" and not signature_of(item):
            return False
        if kind in PAYLOADS and not (kind in NAMED and type(item.get(PAYLOADS[kind])) is str):
            return False
    return True


def _raw_reasoning(item: Json) -> list[str]:
    return texts_of(item.get("content")) if item.get("type") == "reasoning" else []


def _masked(name: object) -> str:
    """An id with the same prefix that refers to nothing at the provider."""
    return f"{str(name).partition('_')[0][:8]}_{sha256(codec.encode(name)).hexdigest()[:40]}"
