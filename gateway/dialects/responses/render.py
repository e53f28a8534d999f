"""The body that a Responses provider is sent. The provider is never asked to store anything."""

from gateway.core.conversation import Json, JsonFormat, Prompt, Tool, ToolChoice
from gateway.core.warnings import WarningCode
from gateway.dialects import fitting
from gateway.dialects.base import Target
from gateway.dialects.fitting import drop, set_within
from gateway.dialects.responses.history import allowed_tools, render_history
from gateway.dialects.responses.parse import ENCRYPTED_REASONING
from gateway.dialects.responses.tools import ClientTool, without_members

MODE = "reasoning.mode"  # its name in a plan's `allow_fields`


def render(prompt: Prompt, target: Target) -> Json:
    native = prompt.dialect == "responses" and bool(prompt.body)
    body = dict(prompt.body) if native else _translate(prompt, target)
    instructions, items = render_history(prompt, target)
    body |= {"model": target.model.upstream, "input": items, "store": False}
    if instructions:
        body["instructions"] = instructions
    body.pop("previous_response_id", None)  # its turns are in the input
    if body.get("background"):
        drop(body, "background", target)
    if native:
        _fit_tools(body, prompt, target)
    _put_format(body, prompt.format, native)
    _fit_reasoning(body, prompt, target)
    if target.cap is not None:
        body["max_output_tokens"] = target.cap
    fitting.set_stream(body, prompt)
    if not prompt.stream:
        body.pop("stream_options", None)
    return fitting.fit_fields(body, prompt, target)


def _translate(prompt: Prompt, target: Target) -> Json:
    body = dict(prompt.sampling)
    drop(body, "stop", target)
    if tools := [_tool(tool) for tool in fitting.portable_tools(prompt, target)]:
        body |= {"tools": tools, "tool_choice": _choice(prompt.tool_choice, tools)}
        if not prompt.tool_choice.parallel:
            body["parallel_tool_calls"] = False
    if prompt.cache_key:
        body["prompt_cache_key"] = prompt.cache_key
    return body


def _tool(tool: Tool) -> Json:
    named = {"name": tool.name, "description": tool.description}
    if tool.kind == "freeform":
        form = (tool.source or {}).get("custom", {}).get("format")
        if type(form) is dict and type(form.get("grammar")) is dict:
            return {"type": "custom", **named, "format": {"type": "grammar"} | form["grammar"]}
        return {"type": "custom", **named}
    # Here a function is strict unless it says otherwise, and elsewhere it is not.
    schema = tool.schema or fitting.NO_PARAMETERS
    return {"type": "function", **named, "parameters": schema, "strict": bool(tool.strict)}


def _format(wanted: JsonFormat) -> Json:
    if wanted.schema is None:
        return {"type": "json_object"}
    strict = bool(wanted.strict)
    return {"type": "json_schema", "name": wanted.name, "schema": wanted.schema, "strict": strict}


def _put_format(body: Json, wanted: JsonFormat | None, native: bool) -> None:
    written = (body.get("text") or {}).get("format") or {}
    if wanted is None:
        if written.get("type") in ("json_schema", "json_object"):  # it is in the prompt now
            set_within(body, "text", {"format": None})
    elif wanted.edited or not native:
        set_within(body, "text", {"format": (written if wanted.schema else {}) | _format(wanted)})


def _choice(choice: ToolChoice, tools: list[Json]) -> str | Json:
    if choice.mode != "required" or len(choice.names) != 1:
        return choice.mode
    kinds = (tool["type"] for tool in tools if tool.get("name") == choice.names[0])
    return {"type": next(kinds, "function"), "name": choice.names[0]}


def _fit_tools(body: Json, prompt: Prompt, target: Target) -> None:
    written, choice = body.get("tools") or [], prompt.tool_choice
    if target.model.quirks.tool_types is not None:
        # Such a provider reads no namespaces, and no tools that an item declares.
        hosted = [tool.source for tool in prompt.tools if tool.source and not tool.is_own]
        own = fitting.chosen_tools([tool for tool in prompt.tools if tool.is_own], choice)
        body["tools"] = allowed_tools(hosted, prompt, target) + list(map(_function, own))
    elif written:
        moved = [tool for tool in prompt.tools if tool.is_own and type(tool) is not ClientTool]
        kept = without_members(written, {tool.name for tool in moved}) if moved else written
        body["tools"] = allowed_tools(kept, prompt, target) + list(map(_function, moved))
    asked = body.get("tool_choice")
    if not prompt.tools:
        body.pop("tools", None)
        body.pop("tool_choice", None)
    elif type(asked) is not dict:
        return
    elif target.model.quirks.tool_types is not None:
        if any(tool.is_own and tool.name in choice.names for tool in prompt.tools):
            body["tool_choice"] = _choice(choice, body["tools"])
    else:
        body["tool_choice"] = _own_choice(asked, body.get("tools") or [], prompt)


def _function(tool: Tool) -> Json:
    source = tool.source or {}
    if source.get("type") != "function":
        return _tool(tool)
    written = fitting.as_edited(source, tool, "parameters")
    return {field: value for field, value in written.items() if field != "defer_loading"}


def _own_choice(asked: Json, tools: list[Json], prompt: Prompt) -> str | Json:
    """The client's own, less the tools that were taken out, and with the names that are sent."""
    edited = (tool for tool in prompt.tools if tool.edited and type(tool) is ClientTool)
    names = {(tool.source or {}).get("name"): tool.own_name for tool in edited}

    def renamed(chosen: Json) -> Json:
        name = chosen.get("name")
        return chosen | {"name": names[name]} if type(name) is str and name in names else chosen

    if asked["type"] != "allowed_tools":
        return renamed(asked)
    kinds = {"function", "custom", *(tool["type"] for tool in tools)}
    chosen = [renamed(tool) for tool in asked["tools"] if tool["type"] in kinds]
    return asked | {"tools": chosen} if chosen else "none"


def _fit_reasoning(body: Json, prompt: Prompt, target: Target) -> None:
    model, quirks = target.model, target.model.quirks
    mode = (body.get("reasoning") or {}).get("mode")
    if mode not in (None, "standard") and not target.allows(MODE):
        set_within(body, "reasoning", {"mode": None})
        target.warnings.add(WarningCode.PARAMETER_DROPPED, MODE)
    included = body.get("include") or []
    if "reasoning" in model.abilities:
        body["include"] = (
            included if ENCRYPTED_REASONING in included else [*included, ENCRYPTED_REASONING]
        )
    elif not model.provider.is_custom:
        if body.pop("reasoning", None) or prompt.effort:
            target.warnings.add(WarningCode.PARAMETER_DROPPED, "reasoning")
        if included:
            body["include"] = [name for name in included if name != ENCRYPTED_REASONING]
        return

    forbids_thinking = (
        prompt.tool_choice.mode == "required" and quirks.forced_tools == "without_thinking"
    )
    if (forbids_thinking or target.thinking_off) and quirks.thinking_off is not None:
        set_within(body, "reasoning", {"effort": "none"})
        if prompt.effort != "none":
            why = (
                "this model cannot think with a forced tool" if forbids_thinking else "a light task"
            )
            target.warnings.add(WarningCode.THINKING_DISABLED, why)
    elif prompt.effort:
        effort = fitting.nearest_effort(prompt.effort, target)
        own = quirks.thinking_on.get("reasoning", {}) if prompt.dialect != "responses" else {}
        set_within(body, "reasoning", {"summary": own["summary"]} if "summary" in own else {})
        set_within(body, "reasoning", {"effort": effort})
        if effort is None:
            target.warnings.add(WarningCode.PARAMETER_DROPPED, "reasoning.effort")
