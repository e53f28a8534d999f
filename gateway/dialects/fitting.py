"""The parts of fitting a request to a provider that are the same in every dialect."""

from gateway.core.conversation import Json, Prompt
from gateway.dialects.base import Target

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def fit_fields(body: Json, prompt: Prompt, target: Target) -> Json:
    """The last step of rendering: drop, with a warning, what may not or cannot be sent."""
    quirks = target.model.quirks
    if prompt.dialect != target.model.dialect:
        for field in prompt.untranslated:
            target.warnings.add("parameter_dropped", field)
    for old, new in quirks.renamed.items():
        if old in body:
            body.setdefault(new, body.pop(old))

    unwanted = body.keys() & quirks.refused
    if quirks.accepted is not None:
        unwanted |= body.keys() - quirks.accepted
    for field in sorted(unwanted):
        drop(body, field, target)
    return drop_costly(body, target)


def drop_costly(body: Json, target: Target) -> Json:
    for field in target.model.quirks.costly:
        if field in body and field not in target.allowed_fields:
            drop(body, field, target)
    return body


def drop(source: Json, field: str, target: Target) -> None:
    if source.pop(field, None) is not None:
        target.warnings.add("parameter_dropped", field)


def nearest_effort(effort: str, target: Target) -> str | None:
    """The effort to send for the one that was asked, or None if the model takes none."""
    taken = target.model.quirks.efforts
    if taken is None or effort in taken:
        return effort
    ranked = [level for level in EFFORTS[1:] if level in taken]
    if not ranked:
        return None
    wanted = EFFORTS.index(effort if effort in EFFORTS else "medium")
    nearest = min(reversed(ranked), key=lambda level: abs(EFFORTS.index(level) - wanted))
    target.warnings.add("parameter_changed", f"reasoning effort {nearest}")
    return nearest
