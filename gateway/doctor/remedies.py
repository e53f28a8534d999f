"""Which changes to a model may mend a fault, likeliest first.

These are guesses from the words of an error. `examination` suggests one only once it has worked.
"""

import re
from collections.abc import Iterator
from functools import reduce
from typing import Any

from gateway.config.models import Model
from gateway.doctor.checks import SAMPLING, Check
from gateway.doctor.replies import Fault
from gateway.doctor.setups import Change

_GEMINI_PLACEHOLDER = "skip_thought_signature_validator"

# The checks whose requests a quirk changes (none: all of them), words of a refusal, and the quirk.
_QUIRKS: list[tuple[str, str, Change]] = [
    ("answer cap", "max_tokens", {"cap_field": "max_completion_tokens"}),
    ("answer cap", "max_completion_tokens", {"cap_field": "max_tokens"}),
    ("stream", "stream_options|include_usage", {"stream_options": False}),
    ("turns", "developer|role", {"developer_role": False}),
    ("turns", "system", {"late_system": False}),
    ("turns tool_history", "alternat|role", {"turn_order": "alternating", "late_system": False}),
    ("tool_history", "alternat|role", {"user_after_result": False}),
    ("reasoning tools", "effort", {"efforts": ["medium", "high"]}),
    ("reasoning", "effort", {"efforts": []}),
    ("tools tool_history", "reasoning_content", {"reasoning_field": "reasoning_content"}),
    ("tools tool_history", "reasoning_content", {"reasoning_placeholder": "."}),
    ("tools", "reasoning", {"reasoning_field": "reasoning"}),
    ("tools", "reasoning", {"reasoning_field": "none"}),
    ("tools", "reasoning|thinking", {"thinking_with_tools": False}),
    ("tools tool_history", "thought.signature", {"seal_fields": ["extra_content"]}),
    ("tools tool_history", "thought.signature", {"seal_placeholder": _GEMINI_PLACEHOLDER}),
    ("tools tool_history", "extra (inputs|fields)|unsupported", {"strict_messages": True}),
    ("tool_history", r"(\b|_)id\b", {"max_call_id": 40}),
    ("tools tool_history", r"(\b|_)id\b", {"short_call_ids": True}),
    ("tool_history", r"\bname\b", {"max_tool_name": 64}),
    ("tool_history", "schema|properties", {"schema_subset": "openai"}),
    ("sampling", "temperature.*top_p|top_p.*temperature", {"temperature_with_top_p": False}),
    ("forced_tool", "thinking|reason", {"forced_tools": "without_thinking"}),
]
# Such as "maximum context length is 4096 tokens", and "8000 tokens > 4096 maximum".
_WINDOW = re.compile(
    r"(?:context (?:length|size|window)|model.len(?:gth)?)\D{0,12}(\d{3,9})|> (\d{3,9}) maximum"
)


def remedies(check: Check, model: Model, fault: Fault) -> list[Change]:
    """Those that the fault points to, and that would change something."""
    found = _for_refusal(check, model, fault) if fault.is_error else _for(model, fault)
    return [change for change in found if _differs(model, change)]


def last_resorts(check: Check, model: Model, fault: Fault) -> list[Change]:
    """Those that are worth a try whatever the fault says."""
    changes: list[Change] = []
    if check.name == "json" and (fault.is_error or fault.kind == "wrong_answer"):
        changes = [{"quirks.json_schema": False}]
    return [change for change in changes if _differs(model, change)]


def giving_up(check: Check, model: Model, fault: Fault) -> Change:
    """What keeps the gateway from asking a model for what it cannot do."""
    if not fault.is_error and fault.kind not in ("wrong_answer", "not_seen"):
        return {}
    if check.name == "forced_tool":
        return {"quirks.forced_tools": "no"}
    if not check.declares:
        return {}
    key, ability = check.declares
    return {key: [other for other in getattr(model.facts, key) if other != ability]}


def declaring(check: Check, model: Model) -> Change:
    """What a model needs before the gateway will send it this check."""
    if not check.declares or check.declares[1] in model.abilities:
        return {}
    key, ability = check.declares
    return {key: [*getattr(model.facts, key), ability]}


def _for(model: Model, fault: Fault) -> Iterator[Change]:
    if fault.kind == "cap_ignored" and model.dialect == "chat":
        yield {"quirks.cap_field": "max_tokens"}
        yield {"quirks.cap_field": "max_completion_tokens"}
    elif fault.kind == "no_usage":
        yield {"quirks.stream_options": True}
    elif fault.kind == "think_tags":
        yield {"quirks.leaks_think": True}
        yield {"safeguards.move_think_tags": True}
    elif fault.kind == "truncated" and (kept := round(fault.size / 512) * 512):
        yield {"context_window": kept, "quirks.truncates_prompts": True}


def _for_refusal(check: Check, model: Model, fault: Fault) -> Iterator[Change]:
    said, quirks = fault.message.lower(), model.quirks
    if stated := _WINDOW.search(said):
        window = int(stated[1] or stated[2])
        yield {"context_window": window}
        if (model.facts.max_output or 0) > window // 2:
            yield {"context_window": window, "max_output": window // 2}
    elif "token" in said and check.name in ("answer", "max_output"):
        most = model.facts.max_output or 2**31
        if lower := [n for n in map(int, re.findall(r"\b\d{3,9}\b", said)) if 512 <= n < most]:
            yield {"max_output": min(lower)}
    for checks, words, change in _QUIRKS:
        if check.name in checks.split() and re.search(words, said):
            yield {f"quirks.{key}": value for key, value in change.items()}

    sent = {"sampling": [*SAMPLING], "reasoning": [*quirks.thinking_on]}.get(check.name, [])
    named = [
        name for name in sent if name not in quirks.refused and re.search(rf"\b{name}\b", said)
    ]
    for fields in [[name] for name in named[-1:]] + ([named] if named[1:] else []):
        yield {"quirks.refused": [*quirks.refused, *fields]}
    if check.name in ("answer", "tools") and "v1/responses" in said:
        yield {"dialect": "responses"}


def _differs(model: Model, change: Change) -> bool:
    return any(_value(model, path) != value for path, value in change.items())


def _value(model: Model, path: str) -> Any:
    source = model if hasattr(model, path.partition(".")[0]) else model.facts
    return reduce(getattr, path.split("."), source)
