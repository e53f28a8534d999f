"""A Responses request, checked and put into the neutral form."""

from typing import Any

from gateway.core.conversation import Json, JsonFormat, Message, Prompt, Text, Tool
from gateway.core.errors import invalid
from gateway.core.segments import Segment, Segmented
from gateway.dialects import fields
from gateway.dialects.fields import bounded, optional, required, whole_number
from gateway.dialects.fitting import set_within
from gateway.dialects.known_fields import with_unparsed
from gateway.dialects.prefixes import Prefix
from gateway.dialects.responses.inputs import Inputs, any_declares, computers
from gateway.dialects.responses.items import input_items, is_reference
from gateway.dialects.responses.tools import read_choice

ENCRYPTED_REASONING = "reasoning.encrypted_content"

_TRANSLATED = {
    *("model", "input", "instructions", "stream", "stream_options", "max_output_tokens", "text"),
    *("tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "reasoning"),
    *("user", "safety_identifier", "prompt_cache_key", "store", "previous_response_id"),
    *("metadata", "include", "truncation", "background"),
}
_SAME_NAME = ("temperature", "top_p", "parallel_tool_calls", "service_tier")


def parse(body: Json, prefix: Prefix | None = None) -> Prompt:
    model = required(body, "model", str)
    if body.get("conversation"):
        raise invalid("conversation", "is not supported: use `previous_response_id`")
    if type(body.get("input")) not in (str, list) and body.get("input") is not None:
        raise invalid("input", "must be a string or an array of items")
    for name, kind in (("store", bool), ("previous_response_id", str), ("metadata", dict)):
        optional(body, name, kind)

    inputs = _inputs(body, prefix)
    choice = read_choice(body, inputs.tools)
    hosted, forced = fields.hosted_tool_losses(inputs.tools, choice)
    text, reasoning = (optional(body, name, dict) or {} for name in ("text", "reasoning"))
    prompt = Prompt(
        dialect="responses",
        body=body,
        model=model,
        messages=inputs.messages,
        stream=bool(optional(body, "stream", bool)),
        tools=inputs.tools,
        tool_choice=choice,
        format=_format(text),
        max_output=whole_number(body, "max_output_tokens"),
        effort=optional(reasoning, "effort", str, "reasoning"),
        sampling={name: value for name, value in fields.sampling(body).items() if name != "stop"},
        untranslated=_untranslated(body, text, reasoning) + hosted,
        untranslatable=computers(body, "")
        + inputs.foreign
        + forced
        + (["prompt"] if body.get("prompt") else []),
        has_references=inputs.has_references,
        end_user=fields.end_user(body),
        cache_key=optional(body, "prompt_cache_key", str),
    )
    return with_unparsed(prompt)


def _inputs(body: Json, prefix: Prefix | None) -> Inputs:
    tools = bounded(optional(body, "tools", list) or [], "tools", fields.MAX_TOOLS)
    inputs = Inputs(prefix.parsed_tools(tools, _tools) if prefix else _tools(tools))
    if instructions := optional(body, "instructions", str):
        inputs.messages.append(Message("system", [Text(instructions)], instructions))
    items = bounded(input_items(body), "input", fields.MAX_MESSAGES)
    if prefix and not _must_be_whole(items, prefix):
        inputs.messages = Segmented([Segment(inputs.messages), *prefix.parsed(items, _segment)])
    else:
        inputs.tools = list(inputs.tools)  # other requests may share them, and items may add some
        inputs.add_all(items, 0)
    return inputs


def _must_be_whole(items: list[Any], prefix: Prefix) -> bool:
    known = (segment.facts[_reach_outside] for segment in prefix.turns)
    return any(known) or _reach_outside(items[prefix.count :])


def _reach_outside(items: list[Any]) -> bool:
    """An item that declares tools is parsed with those before it, and a reference is replaced."""
    return any_declares(items) or any(type(item) is dict and is_reference(item) for item in items)


def _segment(items: list[Any], start: int) -> Segment[Message]:
    inputs = Inputs([])
    inputs.add_all(items, start)
    return Segment(inputs.messages, source=items)


def _tools(written: list[Any]) -> list[Tool]:
    inputs = Inputs([])
    inputs.declare({"tools": written}, "")
    return inputs.tools


def with_defaults(body: Json, defaults: Json) -> Json:
    ours = {name: defaults.get(name) for name in _SAME_NAME}
    ours["max_output_tokens"] = defaults.get("max_completion_tokens") or defaults.get("max_tokens")
    body = body | {k: v for k, v in ours.items() if v is not None and body.get(k) is None}
    effort = defaults.get("reasoning_effort")
    if effort and not (optional(body, "reasoning", dict) or {}).get("effort"):
        set_within(body, "reasoning", {"effort": effort})
    wanted = defaults.get("response_format")
    if type(wanted) is dict and not (optional(body, "text", dict) or {}).get("format"):
        inner = optional(wanted, "json_schema", dict, "response_format") or {}
        set_within(body, "text", {"format": {"type": wanted.get("type")} | inner})
    return body


def _untranslated(body: Json, text: Json, reasoning: Json) -> list[str]:
    asked = {
        "include": any(
            name != ENCRYPTED_REASONING for name in optional(body, "include", list) or ()
        ),
        "truncation": optional(body, "truncation", str) == "auto",
        "background": optional(body, "background", bool),
    }
    return [
        *fields.untranslated(body, _TRANSLATED),
        *fields.untranslated(text, {"format"}, "text."),
        *fields.untranslated(reasoning, {"effort", "summary"}, "reasoning."),
        *(name for name, matters in asked.items() if matters),
    ]


def _format(text: Json) -> JsonFormat | None:
    written, path = optional(text, "format", dict, "text"), "text.format"
    kind = required(written, "type", str, path) if written else "text"
    if kind not in ("text", "json_object", "json_schema"):
        raise invalid(f"{path}.type", "must be text, json_object or json_schema")
    if not written or kind != "json_schema":
        return JsonFormat() if kind == "json_object" else None
    return JsonFormat(
        required(written, "schema", dict, path),
        optional(written, "name", str, path) or "answer",
        optional(written, "strict", bool, path),
    )
