"""A Messages request, checked and put into the neutral form."""

from typing import Any

from gateway.core.conversation import Json, JsonFormat, Prompt, Tool
from gateway.core.errors import invalid
from gateway.core.segments import Segmented
from gateway.dialects import fields
from gateway.dialects.fields import bounded, optional, required, whole_number
from gateway.dialects.known_fields import with_unparsed
from gateway.dialects.messages.inputs import Inputs
from gateway.dialects.messages.thinking import read_effort
from gateway.dialects.messages.tools import is_claude_only, read_choice, read_tool
from gateway.dialects.prefixes import Prefix

TOOLSET_TOKENS = 8_000  # our allowance for the definitions that the provider adds to the prompt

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


def parse(body: Json, prefix: Prefix | None = None) -> Prompt:
    prompt = parse_uncapped(body, prefix)
    if prompt.max_output is None:
        raise invalid("max_tokens", "is required")
    return prompt


def parse_uncapped(body: Json, prefix: Prefix | None = None) -> Prompt:
    model = required(body, "model", str)
    if body.get("thread"):  # it would read and write state in the operator's account
        raise invalid("thread", "is not supported: send the whole conversation in `messages`")
    written = bounded(required(body, "messages", list), "messages", fields.MAX_MESSAGES, least=1)
    opening = Inputs()
    if system := body.get("system"):
        opening.add_system(system)
    turns = prefix.parsed(written, _turns) if prefix else [_turns(written, 0)]
    inputs = [opening, *turns]

    offered = bounded(optional(body, "tools", list) or [], "tools", fields.MAX_TOOLS)
    tools = prefix.parsed_tools(offered, _tools) if prefix else _tools(offered)
    choice = read_choice(body, tools)
    hosted, forced = fields.hosted_tool_losses(tools, choice)
    computers = [f"tools[{at}]" for at, tool in enumerate(offered) if is_claude_only(tool)]
    config = optional(body, "output_config", dict) or {}
    prompt = Prompt(
        dialect="messages",
        body=body,
        model=model,
        messages=Segmented(inputs) if prefix else opening.items + turns[0].items,
        stream=bool(optional(body, "stream", bool)),
        tools=tools,
        tool_choice=choice,
        format=_format(body, config),
        max_output=_cap(body),
        effort=read_effort(body, config),
        sampling=fields.sampling(body, "stop_sequences"),
        untranslated=[
            *fields.untranslated(body, _TRANSLATED),
            *fields.untranslated(config, {"effort", "format"}, "output_config."),
            *sorted({field for each in inputs for field in each.untranslated_fields}),
            *hosted,
        ],
        untranslatable=computers + forced,
        end_user=fields.end_user(body),
    )
    prompt = with_unparsed(prompt)
    prompt.unparsed_tokens += TOOLSET_TOKENS * len({t.name for t in tools if t.kind == "toolset"})
    return prompt


def _turns(written: list[Any], start: int) -> Inputs:
    inputs = Inputs(written)
    for at, item in enumerate(written, start):
        inputs.add(item, f"messages[{at}]")
    return inputs


def _tools(offered: list[Any]) -> list[Tool]:
    return [read_tool(item, f"tools[{at}]") for at, item in enumerate(offered)]


def with_defaults(body: Json, defaults: Json) -> Json:
    ours = {_DEFAULTS[name]: value for name, value in defaults.items() if name in _DEFAULTS}
    if type(stop := ours.get("stop_sequences")) is str:
        ours["stop_sequences"] = [stop]
    effort = defaults.get("reasoning_effort")
    if effort and not (body.get("thinking") or body.get("output_config")):
        ours["thinking"] = {"type": "disabled" if effort == "none" else "adaptive"}
        ours |= {} if effort == "none" else {"output_config": {"effort": effort}}
    return body | {name: value for name, value in ours.items() if body.get(name) is None}


def _cap(body: Json) -> int | None:
    """A cap of 0 asks only that the prompt be cached."""
    cap = body.get("max_tokens")
    return 0 if type(cap) is int and cap == 0 else whole_number(body, "max_tokens")


def _format(body: Json, config: Json) -> JsonFormat | None:
    older = optional(body, "output_format", dict)
    if not (written := optional(config, "format", dict, "output_config") or older):
        return None
    return JsonFormat(required(written, "schema", dict, "output_config.format"))
