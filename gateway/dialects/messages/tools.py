"""A Messages client's tools: its own, Anthropic's that it runs itself, and hosted ones."""

import re
from typing import Any

from gateway.core.conversation import Json, Tool, ToolChoice
from gateway.core.errors import invalid
from gateway.dialects.fields import an_object, optional, required

_DATE = re.compile(r"_\d{8}$")
_EDITS = "path file_text old_str new_str insert_line insert_text view_range"

# Anthropic's models know these by their type. Other models are told what they do and take.
_CLIENT_RUN = {
    "bash": ("Run `command` in a lasting bash shell, or set `restart` to true.", "command restart"),
    "text_editor": (
        "Read or edit the file at `path`. `command` is view, create, str_replace or insert.",
        f"command {_EDITS}",
    ),
    "memory": (
        "Keep notes in files under /memories. "
        "`command` is view, create, str_replace, insert, delete or rename.",
        f"command {_EDITS} old_path new_path",
    ),
    "computer": ("", ""),
}
_NOT_STRINGS: Json = {
    "restart": {"type": "boolean"},
    "insert_line": {"type": "integer"},
    "view_range": {"type": "array", "items": {"type": "integer"}},
}


def family(source: Json) -> str:
    """A tool's type, less its version."""
    return _DATE.sub("", source.get("type") or "custom")


def is_hosted(source: Json) -> bool:
    return family(source) not in ("custom", *_CLIENT_RUN)


def read_tool(item: Any, path: str) -> Tool:
    source = an_object(item, path)
    optional(source, "type", str, path)
    if is_hosted(source):
        return Tool(family(source), kind="hosted", source=source)
    name = required(source, "name", str, path)
    if known := _CLIENT_RUN.get(family(source)):
        fields = {field: _NOT_STRINGS.get(field, {"type": "string"}) for field in known[1].split()}
        return Tool(name, known[0], {"type": "object", "properties": fields}, source=source)
    return Tool(
        name,
        optional(source, "description", str, path) or "",
        optional(source, "input_schema", dict, path),
        strict=optional(source, "strict", bool, path),
        source=source,
    )


def read_choice(body: Json, tools: list[Tool]) -> ToolChoice:
    choice = optional(body, "tool_choice", dict) or {"type": "auto"}
    parallel = not optional(choice, "disable_parallel_tool_use", bool, "tool_choice")
    kind = choice.get("type")
    if kind == "tool":
        name = required(choice, "name", str, "tool_choice")
        named = (tool.name for tool in tools if (tool.source or {}).get("name") == name)
        return ToolChoice("required", (next(named, name),), parallel)
    if kind not in ("auto", "any", "none"):
        raise invalid("tool_choice.type", "must be auto, any, tool or none")
    return ToolChoice("required" if kind == "any" else kind, (), parallel)
