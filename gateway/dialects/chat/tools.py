"""The tools and the tool choice that a chat provider is sent."""

from gateway.config.models import Model
from gateway.core.conversation import Json, Prompt, Tool, ToolChoice
from gateway.core.segments import by_segment, renders_by_segment
from gateway.core.warnings import Warnings
from gateway.dialects.base import Target
from gateway.dialects.fitting import NO_PARAMETERS, as_edited, chosen_tools, drop

_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")


def put_tools(body: Json, prompt: Prompt, target: Target, native: bool) -> None:
    quirks, choice = target.model.quirks, prompt.tool_choice
    tools = prompt.tools
    if not (native or _are_own(tools)):
        tools = [tool for tool in tools if tool.is_own]
    if functions := {id(function) for function in body.get("functions") or ()}:
        tools = [tool for tool in tools if id((tool.source or {}).get("function")) not in functions]

    # OpenAI's `allowed_tools` and Mistral's `any` mean nothing to a provider with fewer types.
    chooses = body.get("tool_choice") not in (None, "auto")
    if not native or (chooses and (quirks.tool_types is not None or any(t.edited for t in tools))):
        tools = chosen_tools(tools, choice)
        body.pop("tool_choice", None)
        body |= _choice(choice, tools)
    if quirks.forced_tools == "unnamed" and type(body.get("tool_choice")) is dict:
        tools = [tool for tool in tools if tool.name in choice.names]
        body["tool_choice"] = choice.mode
    body["tools"] = _written(tools, target.warnings, target.model, native) if tools else []

    if tools and choice.mode == "none" and "tool_choice" in quirks.refused:
        drop(body, "tools", target)  # it cannot be told to leave them alone
    if not body.get("tools"):
        for field in _FIELDS:
            body.pop(field, None)
    elif choice.mode == "required" and (
        quirks.forced_tools == "no"
        or (quirks.forced_tools == "without_thinking" and quirks.thinking_off is None)
    ):
        drop(body, "tool_choice", target)


@by_segment(all)
def _are_own(tools: list[Tool]) -> bool:
    return all(tool.is_own for tool in tools)


@renders_by_segment
def _written(tools: list[Tool], warnings: Warnings, model: Model, native: bool) -> list[Json]:
    target = Target(model, None, warnings)
    return [_own(tool, target) if native else _tool(tool) for tool in tools]


def _own(tool: Tool, target: Target) -> Json:
    source, kind = tool.source or {}, _type(tool)
    if not tool.is_own:
        return source
    if target.model.quirks.strict_messages:
        unknown = {field: source[field] for field in source.keys() - {"type", kind}}
        for field in sorted(unknown):
            drop(unknown, field, target)
        return _tool(tool)
    if kind not in source:  # it has become a function
        return source | _tool(tool)
    if tool.edited:
        source = source | {kind: as_edited(source[kind], tool, "parameters")}
    return source if source.get("type") else source | {"type": kind}


def _type(tool: Tool) -> str:
    return "custom" if tool.kind == "freeform" else "function"


def _tool(tool: Tool) -> Json:
    function: Json = {"name": tool.name, "description": tool.description}
    if tool.kind == "freeform":
        return {"type": "custom", "custom": function}
    function["parameters"] = tool.schema or NO_PARAMETERS
    if tool.strict:
        function["strict"] = True
    return {"type": "function", "function": function}


def _choice(choice: ToolChoice, tools: list[Tool]) -> Json:
    fields: Json = {} if choice.parallel else {"parallel_tool_calls": False}
    if choice.mode == "required" and len(choice.names) == 1:
        [name] = choice.names
        kind = next((_type(tool) for tool in tools if tool.name == name), "function")
        fields["tool_choice"] = {"type": kind, kind: {"name": name}}
    elif choice.mode != "auto":
        fields["tool_choice"] = choice.mode
    return fields
