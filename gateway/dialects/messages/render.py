"""The body that a Messages provider is sent."""

from gateway.core.conversation import Json, JsonFormat, Prompt, Tool, ToolChoice
from gateway.core.warnings import WarningCode
from gateway.dialects import fitting
from gateway.dialects.base import Target
from gateway.dialects.fields import END_USER
from gateway.dialects.messages.history import render_history
from gateway.dialects.messages.thinking import fit_thinking
from gateway.dialects.messages.tools import family

DEFAULT_CAP = 4_096  # for a model whose maximum we do not know
_MANAGEMENT = "context_management"


def render(prompt: Prompt, target: Target) -> Json:
    native = prompt.dialect == "messages" and bool(prompt.body)
    body = dict(prompt.body) if native else _translate(prompt, target)
    for field in END_USER:  # they are meant for us, and Anthropic refuses them
        body.pop(field, None)
    model, (system, turns) = target.model, render_history(prompt, target)
    body |= {"model": model.upstream, "messages": turns}
    if system:
        body["system"] = system
    body["max_tokens"] = target.cap or target.longest or model.facts.max_output or DEFAULT_CAP
    if prompt.max_output == 0:  # it asks only that the prompt be cached
        body["max_tokens"] = 0
    if native and body.get("tools"):
        body["tools"] = fitting.without_deferral(list(map(_own, prompt.tools)), body["tools"])
    _put_format(body, prompt.format, native)
    _fit_choice(body, prompt, target)
    fit_thinking(body, prompt, target, native)
    fitting.set_stream(body, prompt)
    edits = _take_free_edits(body, target)
    return fitting.fit_fields(body, prompt, target) | edits


def _translate(prompt: Prompt, target: Target) -> Json:
    body = dict(prompt.sampling)
    if stops := body.pop("stop", None):
        body["stop_sequences"] = stops
    if body.get("temperature", 0) > 1:
        body["temperature"] = 1
        target.warnings.add(WarningCode.PARAMETER_CHANGED, "temperature 1")
    if tools := fitting.portable_tools(prompt, target):
        body["tools"] = [_tool(tool) for tool in tools]
        if prompt.tool_choice != ToolChoice():
            body["tool_choice"] = _choice(prompt.tool_choice)
    return body


def _own(tool: Tool) -> Json:
    source = tool.source or {}
    if not tool.is_own or family(source) != "custom":
        return source  # the provider has its definition
    if source.get("input_schema") is None:
        return source | _tool(tool)
    return fitting.as_edited(source, tool, "input_schema") if tool.edited else source


def _tool(tool: Tool) -> Json:
    schema = tool.schema or fitting.NO_PARAMETERS
    written: Json = {"name": tool.name, "input_schema": {"type": "object"} | schema}
    if tool.description:
        written["description"] = tool.description
    if tool.strict:
        written["strict"] = True
    if cache_control := (tool.source or {}).get("cache_control"):
        written["cache_control"] = cache_control
    return written


def _choice(choice: ToolChoice) -> Json:
    written: Json = {"type": "any" if choice.mode == "required" else choice.mode}
    if choice.mode == "required" and len(choice.names) == 1:
        written = {"type": "tool", "name": choice.names[0]}
    if not choice.parallel and choice.mode != "none":
        written["disable_parallel_tool_use"] = True
    return written


def _fit_choice(body: Json, prompt: Prompt, target: Target) -> None:
    quirks = target.model.quirks
    if not body.get("tools"):
        body.pop("tools", None)
        body.pop("tool_choice", None)
    elif prompt.tool_choice.mode == "required" and (
        quirks.forced_tools == "no"
        or (
            quirks.forced_tools == "without_thinking"
            and quirks.thinking_off is None
            and quirks.thinking_on
        )
    ):
        body["tool_choice"] = _choice(ToolChoice(parallel=prompt.tool_choice.parallel))
        target.warnings.add(WarningCode.PARAMETER_DROPPED, "tool_choice")
    elif any(tool.edited and tool.name in prompt.tool_choice.names for tool in prompt.tools):
        body["tool_choice"] = _choice(prompt.tool_choice)


def _put_format(body: Json, wanted: JsonFormat | None, native: bool) -> None:
    if native and wanted and not wanted.edited:
        return
    form = {"type": "json_schema", "schema": wanted.schema} if wanted else None
    if body.pop("output_format", None) or form or "output_config" in body:
        fitting.set_within(body, "output_config", {"format": form})


def _take_free_edits(body: Json, target: Target) -> Json:
    """Takes `context_management` from the body, which may not keep it, less its costly edits.

    Clearing old turns is free, and compaction is not.
    """
    written = body.get(_MANAGEMENT)
    if type(written) is not dict or type(written.get("edits")) is not list:
        return {}
    quirks = target.model.quirks
    if _MANAGEMENT in quirks.refused or _MANAGEMENT not in (quirks.accepted or [_MANAGEMENT]):
        return {}
    del body[_MANAGEMENT]
    may_cost = _MANAGEMENT not in target.model.costly or target.allows(_MANAGEMENT)
    thinks = (body.get("thinking") or {}).get("type") in ("enabled", "adaptive")
    edits = []
    for edit in written["edits"]:
        kind = str(edit.get("type")) if type(edit) is dict else ""
        # Thinking can be cleared only while it is on.
        if thinks if kind.startswith("clear_thinking") else may_cost or kind.startswith("clear_"):
            edits.append(edit)
        else:
            target.warnings.add(WarningCode.PARAMETER_DROPPED, f"{_MANAGEMENT} {kind[:40]}")
    return {_MANAGEMENT: (written if may_cost else {}) | {"edits": edits}} if edits else {}
