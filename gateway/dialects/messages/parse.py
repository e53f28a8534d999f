"""A Messages request, checked and put into the neutral form."""

from itertools import groupby
from typing import Any

from gateway.core import codec
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    JsonFormat,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
)
from gateway.core.errors import invalid
from gateway.dialects import fields
from gateway.dialects.fields import an_object, bounded, optional, required, whole_number
from gateway.dialects.messages.blocks import seal_of
from gateway.dialects.messages.thinking import read_effort
from gateway.dialects.messages.tools import family, read_choice, read_tool

_TRANSLATED = {
    *("model", "messages", "system", "stream", "max_tokens", "tools", "tool_choice", "thinking"),
    *("temperature", "top_p", "stop_sequences", "output_config", "output_format"),
    *fields.END_USER,
}
_DEFAULTS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "max_tokens": "max_tokens",
    "max_completion_tokens": "max_tokens",
    "stop": "stop_sequences",
}
_MARKS = ("cache_control", "citations", "context", "is_error")
_ROLES_OF = {"tool_use": "assistant", "tool_result": "user"}


def parse(body: Json) -> Prompt:
    prompt = parse_uncapped(body)
    if prompt.max_output is None:
        raise invalid("max_tokens", "is required")
    return prompt


def parse_uncapped(body: Json) -> Prompt:
    model = required(body, "model", str)
    written = bounded(required(body, "messages", list), "messages", fields.MAX_MESSAGES, least=1)
    history = _History()
    if system := body.get("system"):
        history.messages.append(Message("system", history.parts(system, "system", ""), system))
    for at, item in enumerate(written):
        history.add(item, f"messages[{at}]")

    offered = bounded(optional(body, "tools", list) or [], "tools", fields.MAX_TOOLS)
    tools = [read_tool(item, f"tools[{at}]") for at, item in enumerate(offered)]
    choice = read_choice(body, tools)
    hosted, forced = fields.lost_tools(tools, choice)
    history.foreign += [f"tools[{at}]" for at, t in enumerate(offered) if family(t) == "computer"]
    config = optional(body, "output_config", dict) or {}
    return Prompt(
        dialect="messages",
        body=body,
        model=model,
        messages=history.messages,
        stream=bool(optional(body, "stream", bool)),
        tools=tools,
        tool_choice=choice,
        format=_format(body, config),
        max_output=whole_number(body, "max_tokens"),
        effort=read_effort(body, config),
        sampling=fields.sampling(body, "stop_sequences"),
        untranslated=[
            *fields.untranslated(body, _TRANSLATED),
            *fields.untranslated(config, {"effort", "format"}, "output_config."),
            *sorted(history.marks),
            *hosted,
        ],
        untranslatable=history.foreign + forced,
        end_user=fields.end_user(body),
    )


def with_defaults(body: Json, defaults: Json) -> Json:
    ours = {_DEFAULTS[name]: value for name, value in defaults.items() if name in _DEFAULTS}
    if type(stop := ours.get("stop_sequences")) is str:
        ours["stop_sequences"] = [stop]
    effort = defaults.get("reasoning_effort")
    if effort and not (body.get("thinking") or body.get("output_config")):
        ours["thinking"] = {"type": "disabled" if effort == "none" else "adaptive"}
        ours |= {} if effort == "none" else {"output_config": {"effort": effort}}
    return body | {name: value for name, value in ours.items() if body.get(name) is None}


def _format(body: Json, config: Json) -> JsonFormat | None:
    older = optional(body, "output_format", dict)
    if not (written := optional(config, "format", dict, "output_config") or older):
        return None
    return JsonFormat(required(written, "schema", dict, "output_config.format"))


class _History:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.foreign: list[str] = []
        self.marks: set[str] = set()  # fields of blocks that no other dialect has

    def add(self, item: Any, path: str) -> None:
        source = an_object(item, path)
        role, pinned = source.get("role"), source.get("pinned") is True
        if role not in ("user", "assistant", "system"):
            raise invalid(f"{path}.role", "must be user, assistant or system")
        parts = self.parts(source.get("content"), f"{path}.content", role) or [Text("")]
        for index, call in enumerate(part for part in parts if type(part) is Call):
            call.index = index
        parts.sort(key=lambda part: type(part) is not Result)
        for results, run in groupby(parts, lambda part: type(part) is Result):
            turn = Message("tool" if results else role, list(run), source, pinned=pinned)
            self.messages.append(turn)

    def parts(self, content: Any, path: str, role: str) -> list[Part]:
        if type(content) is str:
            return [Text(content)]
        if type(content) is not list:
            raise invalid(path, "must be a string or an array of blocks")
        return [self._part(item, f"{path}[{at}]", role) for at, item in enumerate(content)]

    def _part(self, item: Any, path: str, role: str) -> Part:
        block = an_object(item, path)
        kind = required(block, "type", str, path)
        self.marks.update(mark for mark in _MARKS if block.get(mark))
        if _ROLES_OF.get(kind, role) != role:
            raise invalid(f"{path}.type", f"may be {kind} only in a turn of the {_ROLES_OF[kind]}")
        if kind == "text":
            return Text(required(block, "text", str, path), block)
        if kind in ("thinking", "redacted_thinking"):
            return Reasoning(optional(block, "thinking", str, path) or "", seal_of(block))
        if kind == "tool_use":
            call_id, name = required(block, "id", str, path), required(block, "name", str, path)
            arguments = codec.encode_text(required(block, "input", dict, path))
            return Call(call_id, name, arguments, source=block)
        if kind == "tool_result":
            said = self.parts(block.get("content") or "", f"{path}.content", "")
            failed = bool(optional(block, "is_error", bool, path))
            return Result(required(block, "tool_use_id", str, path), said, failed, block)
        part = _media(block, path) if kind in ("image", "document") else Foreign(path, block)
        if type(part) is Foreign or (type(part) is Media and not fields.is_portable(part)):
            self.foreign.append(path)
        elif type(part) is Text and block.get("title"):
            self.marks.add("title")
        return part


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
