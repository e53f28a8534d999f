"""Fits the tools that a request declares: their types, number, descriptions, schemas and names."""

from msgspec import structs

from catalog.schema import DialectName
from gateway.config.models import Model
from gateway.core.conversation import Json, Prompt, Tool
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.fitting import NO_PARAMETERS, WRAPPER, with_grammar
from gateway.dialects.messages.tools import family
from gateway.dialects.responses.tools import ClientTool
from gateway.fitting.schemas.nodes import described, properties_of, required_of
from gateway.fitting.tool_names import is_taken, new_names, new_parameters
from gateway.routing.tool_types import lacks_tool


def fit_tools(prompt: Prompt, model: Model, warnings: Warnings) -> Prompt:
    """All but their schemas and names."""
    tools = _distinct(prompt.tools, warnings)
    tools = _of_known_types(tools, prompt, model, warnings)
    if model.dialect == "chat":  # the limits are those of this route alone
        tools = _within_count(tools, prompt, model.quirks.max_tools, warnings)
        if most := model.quirks.max_tool_description:
            tools = [_within_description(tool, most, warnings) for tool in tools]
    return prompt if tools is prompt.tools else structs.replace(prompt, tools=tools)


def rename_parameters(prompt: Prompt, model: Model, warnings: Warnings) -> Prompt:
    if not (renamed := new_parameters(prompt.tools, model.quirks)):
        return prompt
    for name in renamed:
        warnings.add(WarningCode.PARAMETER_CHANGED, f"parameter names of {name[:80]}")
    tools = [_with_parameters(t, renamed[t.name]) if t.name in renamed else t for t in prompt.tools]
    return structs.replace(prompt, tools=tools)


def rename_tools(prompt: Prompt, model: Model, warnings: Warnings) -> Prompt:
    if not (names := new_names(prompt.tools, model.quirks)):
        return prompt
    for name in names:
        warnings.add(WarningCode.PARAMETER_CHANGED, f"the name of the tool {name[:80]}")
    chosen = tuple(names.get(name, name) for name in prompt.tool_choice.names)
    return structs.replace(
        prompt,
        tools=[
            _renamed(tool, names[tool.name]) if tool.name in names else tool
            for tool in prompt.tools
        ],
        tool_choice=structs.replace(prompt.tool_choice, names=chosen),
    )


def becomes_function(tool: Tool, dialect: DialectName, model: Model) -> bool:
    """Whether a tool that the client runs must be shown to this model as a plain function."""
    if tool.kind == "freeform":
        return lacks_tool(model, "custom")
    if dialect != model.dialect or not tool.is_own:
        return False
    if model.quirks.tool_types is None:
        # A member of a namespace whose own name is refused goes outside it, by its flat name.
        member = type(tool) is ClientTool and tool.namespace and tool.own_name
        return bool(member and not is_taken(member, model.quirks))
    if type(tool) is ClientTool:
        return bool(tool.namespace) or tool.item != "function_call"
    kind = family(tool.source or {}) if dialect == "messages" else "custom"
    return kind != "custom" and lacks_tool(model, kind)


def _distinct(tools: list[Tool], warnings: Warnings) -> list[Tool]:
    """Of two tools with one name the later stands, as it does when a call is checked."""
    if len({tool.name for tool in tools}) == len(tools):
        return tools
    by_name: dict[str | int, Tool] = {}
    for position, tool in enumerate(tools):
        if tool.is_own and tool.name in by_name:
            warnings.add(WarningCode.PARAMETER_DROPPED, f"a duplicate of the tool {tool.name[:80]}")
        by_name[tool.name if tool.is_own else position] = tool
    return list(by_name.values())


def _of_known_types(
    tools: list[Tool], prompt: Prompt, model: Model, warnings: Warnings
) -> list[Tool]:
    # Another dialect's hosted tools are left to its renderer, which drops them all.
    native = prompt.dialect == model.dialect
    gone = [tool for tool in tools if native and not tool.is_own and lacks_tool(model, tool.name)]
    if gone:
        tools = [tool for tool in tools if tool.is_own or not lacks_tool(model, tool.name)]
        for tool in gone:
            warnings.add(WarningCode.PARAMETER_DROPPED, f"the hosted tool {tool.name[:80]}")
    if not any(becomes_function(tool, prompt.dialect, model) for tool in tools):
        return tools
    return [
        _function(t, warnings) if becomes_function(t, prompt.dialect, model) else t for t in tools
    ]


def _function(tool: Tool, warnings: Warnings) -> Tool:
    source = tool.source or {}
    description, schema = tool.description, tool.schema
    if tool.kind == "freeform":
        form = source["custom"].get("format")
        grammar = form.get("grammar") if type(form) is dict else None
        description, schema = with_grammar(description, grammar), WRAPPER
        if description != tool.description:
            warnings.add(WarningCode.PARAMETER_CHANGED, f"the grammar of {tool.name[:80]}")
    kept: Json = {"cache_control": source["cache_control"]} if "cache_control" in source else {}
    return Tool(tool.name, description, schema, strict=tool.strict, source=kept, edited=True)


def _within_count(
    tools: list[Tool], prompt: Prompt, most: int | None, warnings: Warnings
) -> list[Tool]:
    if most is None or len(tools) <= most:
        return tools
    chosen = set(prompt.tool_choice.names)
    offered = [tool for tool in tools if tool.is_own or prompt.dialect == "chat"]
    if len(offered) <= most:
        return tools
    kept = {id(tool) for tool in sorted(offered, key=lambda tool: tool.name not in chosen)[:most]}
    warnings.add(
        WarningCode.PARAMETER_DROPPED, f"{len(offered) - most} tools past the first {most}"
    )
    return [tool for tool in offered if id(tool) in kept]


def _within_description(tool: Tool, most: int, warnings: Warnings) -> Tool:
    """The rest goes in the description of the parameters, which has no limit."""
    if len(tool.description) <= most or tool.kind != "function":
        return tool
    end = tool.description.rfind(" ", most // 2, most) + 1 or most
    schema = described(tool.schema or NO_PARAMETERS, tool.description[end:])
    warnings.add(WarningCode.PARAMETER_CHANGED, f"the description of {tool.name[:80]}")
    return structs.replace(tool, description=tool.description[:end], schema=schema, edited=True)


def _renamed(tool: Tool, name: str) -> Tool:
    tool = structs.replace(tool, name=name, edited=True)
    if type(tool) is ClientTool and not tool.namespace:
        tool.own_name = name
    return tool


def _with_parameters(tool: Tool, names: dict[str, str]) -> Tool:
    schema = dict(tool.schema or {})
    schema["properties"] = {names.get(k, k): each for k, each in properties_of(schema).items()}
    if required := required_of(schema):
        schema["required"] = [names.get(name, name) for name in required]
    return structs.replace(tool, schema=schema, edited=True)
