"""Decides the breakpoints of a rendered body: the client's, as this provider takes them, and ours.

Ours are for models that cache nothing without them, or nothing past the client's.
"""

from fnmatch import fnmatchcase
from typing import Any

from gateway.core.conversation import Json, Prompt, Tool
from gateway.core.segments import for_whole
from gateway.core.warnings import WarningCode
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import (
    CACHE_CONTROL,
    LONG_WRITES,
    OPENAI,
    Style,
    breakpoint_in,
    style_of,
)
from gateway.fitting.prompt_cache.blocks import REQUEST, Blocks, Path, position
from gateway.safeguards.loops import NUDGE

Breakpoints = dict[Path, Any]  # the value at each place, in the order of the prompt

_USUAL_LIFETIMES = (None, "5m", "30m")


def place_breakpoints(body: Json, prompt: Prompt, target: Target, may_add: bool) -> bool:
    """Changes `body`, but nothing that it shares with the prompt.

    Says whether the provider will write for an hour, though its usage will not say so.
    """
    model = target.model
    native, style = prompt.dialect == model.dialect, style_of(model, prompt)
    if native and model.provider.is_custom and not model.quirks.breakpoints:
        return False  # its client is taken to know what it takes
    if not native:
        _copy_untranslated(body, prompt, target, style)
    blocks = Blocks(body)
    found = blocks.breakpoints()
    placed: Breakpoints = {}
    for path, field, value in found:
        taken = value and (style is not OPENAI or field == OPENAI.field)
        at = _place(path, blocks, style, target, native) if taken and style else None
        if style and at is not None:
            placed[at] = _value(field, value, style, target, native)
        elif value:
            target.warnings.add(WarningCode.PARAMETER_DROPPED, field)
    for_an_hour = False
    if style:
        placed = _within_limits(placed, style, target)
        for_an_hour = model.dialect != "messages" and "1h" in map(_lifetime, placed.values())
        if may_add and not for_an_hour and _needs_ours(prompt, target, style, placed):
            placed |= dict.fromkeys(_ours(blocks, placed, style, target), style.usual)

    for path, field, value in found:
        if style and field == style.field and value and placed.get(path) is value:
            del placed[path]  # it is there already
        else:
            del blocks.edit(path)[field]
    for path, value in placed.items():
        assert style
        blocks.edit(path)[style.field] = value
    blocks.keep_segments()
    return for_an_hour


def _copy_untranslated(body: Json, prompt: Prompt, target: Target, style: Style | None) -> None:
    """Those of the request and of its tools."""
    if style and (value := prompt.body.get(CACHE_CONTROL)):
        body[CACHE_CONTROL] = value
    marked = for_whole(_breakpoints_by_tool, prompt.tools)
    if marked and (tools := body.get("tools")):
        body["tools"] = [t | marked.get(t.get("function", t).get("name"), {}) for t in tools]


def _breakpoints_by_tool(tools: list[Tool]) -> dict[str, Json]:
    return {tool.name: fields for tool in tools if (fields := breakpoint_in(tool.source))}


def _place(path: Path, blocks: Blocks, style: Style, target: Target, native: bool) -> Path | None:
    if target.model.dialect == "responses" and style is not OPENAI:
        return REQUEST if style.on_request else None  # its blocks have no such field
    if path == REQUEST:
        # A server that only imitates Messages may not know the field there.
        if style.on_request and (native or target.model.quirks.breakpoints):
            return REQUEST
        return next(blocks.ends(len(blocks.turns)), None)
    return None if path[0] == "tools" and not style.on_tools else blocks.carrier(path)


def _value(field: str, value: Any, style: Style, target: Target, native: bool) -> Any:
    lifetime = _lifetime(value)
    allowed = lifetime != "12h" or target.allows(LONG_WRITES)
    if allowed and native and field == style.field and (lifetime is None or style.lifetimes):
        return value
    if allowed and lifetime in style.lifetimes:
        return style.usual | {"ttl": lifetime}
    if lifetime not in _USUAL_LIFETIMES:
        target.warnings.add(WarningCode.PARAMETER_DROPPED, f"{field}.ttl")
    return style.usual


def _within_limits(placed: Breakpoints, style: Style, target: Target) -> Breakpoints:
    places = sorted(placed, key=position)
    if style.most and len(places) > style.most:
        # The first is shared most widely, and the last ones hold the most.
        places = [places[0], *places[1 - style.most :]]
        target.warnings.add(WarningCode.PARAMETER_DROPPED, f"breakpoints past {style.most}")
    kept = {path: placed[path] for path in places}
    # An hour may not follow five minutes. Only Messages' usage tells them apart, so elsewhere one
    # request has one lifetime, and can be billed exactly.
    short = [at for at, path in enumerate(places) if _lifetime(kept[path]) != "1h"]
    if short:
        for path in places[short[0] if target.model.dialect == "messages" else 0 :]:
            if _lifetime(kept[path]) == "1h":
                kept[path] = style.usual
                target.warnings.add(WarningCode.PARAMETER_DROPPED, f"{style.field}.ttl")
    return kept


def _needs_ours(prompt: Prompt, target: Target, style: Style, theirs: Breakpoints) -> bool:
    options, model = prompt.body.get("prompt_cache_options"), target.model
    if style is OPENAI or (type(options) is dict and options.get("mode") == "explicit"):
        return False
    if theirs and style.exclusive:
        return True
    return any(fnmatchcase(model.upstream, each) for each in model.quirks.needs_breakpoints)


def _ours(blocks: Blocks, theirs: Breakpoints, style: Style, target: Target) -> list[Path]:
    """The most useful first. All follow the client's, so that lifetimes stay in order."""
    if target.model.dialect == "responses":
        return [REQUEST] if style.on_request and not theirs else []
    system, turns = blocks.system_end(), blocks.turns
    latest = max(map(position, theirs), default=())
    if latest > position(system or ("system",)):
        return []  # a client that marks its turns knows best
    # The nudge will not be in the next request, so a prefix that ends in it would never be read.
    ends = (path for path in blocks.ends(len(turns)) if blocks.text(path) != NUDGE.text)
    answers = (at for at in reversed(range(len(turns))) if turns[at].get("role") == "assistant")
    wanted = [
        next(ends, None),
        # Where the last request ended: a provider looks back only 20 blocks from a breakpoint.
        next(blocks.ends(next(answers, 0)), None),
        system,  # which other conversations share
        blocks.tools_end() if style.on_tools else None,  # for a system prompt that changes
    ]
    new = dict.fromkeys(path for path in wanted if path and position(path) > latest)
    return list(new)[: (style.most or len(new)) - len(theirs)]


def _lifetime(value: Any) -> Any:
    return value.get("ttl") if type(value) is dict else None
