"""Messages as a chat provider takes them: the client's own where possible, fitted by quirks."""

from gateway.config.models import Model
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Text,
    leaves,
)
from gateway.core.segments import (
    are_same,
    by_segment,
    renders_by_segment,
    rewrites_by_segment,
    with_segments_of,
)
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import breakpoint_of, needs_blocks, style_of
from gateway.dialects.chat.calls import CALL_FIELDS, write_call
from gateway.dialects.chat.reasoning import SIGNATURE_FIELDS, TEXT_FIELDS
from gateway.dialects.fitting import drop

_STANDARD = {"role", "content", "tool_calls", "name", "tool_call_id"}
# What SDKs copy from an answer into history.
_ECHOED = ("parsed", "annotations", "index")
_REBUILT = {"content", "tool_calls", "pinned", *TEXT_FIELDS, *SIGNATURE_FIELDS}


def render_history(prompt: Prompt, target: Target, thinking: bool) -> list[Json]:
    native, model = prompt.dialect == "chat", target.model
    marks = not native and style_of(model, prompt) is not None
    turns = _turns(prompt.messages, target.warnings, model, native, marks, thinking)
    if not (model.quirks.strict_messages or _any_unusual(turns)):
        return turns
    if not (model.quirks.strict_messages and turns and model.quirks.prefill in turns[-1]):
        return _fitted(turns, target.warnings, model)
    earlier = _fitted(with_segments_of(turns, turns[:-1]), target.warnings, model)
    return with_segments_of(earlier, [*earlier, _fit(turns[-1], target, is_last=True)])


@renders_by_segment
def _turns(
    messages: list[Message],
    warnings: Warnings,
    model: Model,
    native: bool,
    marks: bool,
    thinking: bool,
) -> list[Json]:
    quirks, target = model.quirks, Target(model, None, warnings)
    must_rebuild = quirks.seal_placeholder is not None
    must_rebuild = must_rebuild or (thinking and quirks.reasoning_placeholder is not None)
    if native and not must_rebuild:
        as_sent = [message.source for message in messages if message.plain]
        if len(as_sent) == len(messages):
            return as_sent

    rendered: list[Json] = []
    for message in messages:
        source: Json = message.source if native and message.source else {}
        if message.role == "assistant" and (must_rebuild or not (source and message.plain)):
            rendered.append(_assistant(message, source, target, thinking, marks))
        elif source and not message.edited:
            rendered.append(source)
        elif message.role == "tool":
            for result in (part for part in message.parts if type(part) is Result):
                text = _content(result.parts, native, marks)
                fields = {"role": "tool", "tool_call_id": result.call_id, "content": text}
                rendered.append(source | fields)
        else:
            content = _content(message.parts, native, marks)
            rendered.append({"role": message.role} | source | {"content": content})
    return rendered


@by_segment(any)
def _any_unusual(turns: list[Json]) -> bool:
    """Whether a turn may need fitting even for a provider that is not strict."""
    return any(turn["role"] == "developer" or "pinned" in turn for turn in turns)


@rewrites_by_segment
def _fitted(turns: list[Json], warnings: Warnings, model: Model) -> list[Json]:
    target = Target(model, None, warnings)
    fitted = [_fit(turn, target) for turn in turns]
    return turns if are_same(fitted, turns) else fitted


def as_written(message: Message) -> Json:
    """A chat client's message, as that client could send it again."""
    if message.source and not message.edited:
        return dict(message.source)
    content = _content(leaves(message.parts), native=True)
    return {"role": message.role, **(message.source or {}), "content": content}


def _content(parts: list[Part], native: bool, marks: bool = False) -> str | list[Json]:
    """`marks`: the provider takes the breakpoints of these translated parts."""
    if marks and needs_blocks(parts):
        shown = (part for part in parts if isinstance(part, Text | Media | Foreign))
        return [_part(part, native) | breakpoint_of(part) for part in shown]
    if all(type(part) is Text and not (native and part.source) for part in parts):
        return "\n\n".join(part.text for part in parts if type(part) is Text)
    return [_part(part, native) for part in parts if isinstance(part, Text | Media | Foreign)]


def _part(part: Text | Media | Foreign, native: bool) -> Json:
    if isinstance(part, Foreign):
        return part.source
    if isinstance(part, Text):
        kept = part.source if native and part.source and "text" in part.source else {}
        return kept | {"type": "text", "text": part.text}
    if native and part.source and "type" in part.source:
        return part.source
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    if part.kind == "audio":
        head, _, data = part.url.partition(";base64,")
        audio = {"data": data, "format": head.rpartition("/")[2]}
        return {"type": "input_audio", "input_audio": audio}
    return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": part.url}}


def _assistant(message: Message, source: Json, target: Target, thinking: bool, marks: bool) -> Json:
    rendered = {k: v for k, v in source.items() if v is not None and k not in _REBUILT}
    rendered["role"] = "assistant"
    for field in _ECHOED:
        if field in rendered:
            drop(rendered, field, target)

    content: list[Part] = [
        part for part in message.parts if isinstance(part, Text | Media | Foreign)
    ]
    calls = [_call(call, bool(source), target) for call in message.calls]
    if content or not calls:
        rendered["content"] = _content(content, bool(source), marks)
    elif "content" in source or not source:
        rendered["content"] = None
    if calls:
        rendered["tool_calls"] = calls

    reasoning = [part for part in message.parts if type(part) is Reasoning]
    _put_reasoning(rendered, "".join(part.text for part in reasoning), source, target, thinking)
    _put_signatures(rendered, reasoning, target)
    return rendered


def _call(call: Call, native: bool, target: Target) -> Json:
    source = call.source if native and call.source else {}
    if type(inner := source.get("function")) is dict and inner.get("parsed_arguments") is not None:
        target.warnings.add(WarningCode.PARAMETER_DROPPED, "parsed_arguments")
    extras = {
        field: value
        for field, value in source.items()
        if value is not None and field not in (*CALL_FIELDS, *SIGNATURE_FIELDS)
    }
    if target.model.quirks.strict_messages:
        for field in list(extras):
            drop(extras, field, target)
    rendered: Json = {"id": "", "type": "function"} | write_call(call, extras, streamed=False)
    if not call.freeform and not call.arguments.strip():
        rendered["function"]["arguments"] = "{}"  # some providers parse history, and refuse ""
    return rendered


def _put_reasoning(rendered: Json, text: str, source: Json, target: Target, thinking: bool) -> None:
    quirks = target.model.quirks
    field = quirks.reasoning_field
    if field in TEXT_FIELDS:
        if text:
            rendered[field] = text
        elif thinking and quirks.reasoning_placeholder is not None:
            rendered[field] = quirks.reasoning_placeholder
            if "tool_calls" in rendered and source.get(field) is None:
                target.warnings.add(WarningCode.REASONING_PLACEHOLDER)
        elif source.get(field) == "":
            rendered[field] = ""
    elif text and field == "content":
        content = rendered.get("content") or []
        block = {"type": "thinking", "thinking": [{"type": "text", "text": text}]}
        rest = [{"type": "text", "text": content}] if type(content) is str else content
        rendered["content"] = [block, *rest]
    elif text:
        target.warnings.add(WarningCode.REASONING_STRIPPED)


def _put_signatures(rendered: Json, reasoning: list[Reasoning], target: Target) -> None:
    quirks = target.model.quirks
    calls = rendered.get("tool_calls", [])
    for signature in (part.signature for part in reasoning if part.signature):
        field, position = signature.data.get("field"), signature.data.get("call")
        if signature.dialect != "chat" or field not in quirks.seal_fields:
            target.warnings.add(WarningCode.REASONING_STRIPPED)
            continue
        parent = rendered if position is None or position >= len(calls) else calls[position]
        value = signature.data["value"]
        if type(value) is list and type(parent.get(field)) is list:
            parent[field] += value
        else:
            parent[field] = list(value) if type(value) is list else value
    signed = "extra_content" in rendered or any("extra_content" in call for call in calls)
    if calls and quirks.seal_placeholder and not signed:
        calls[0]["extra_content"] = {"google": {"thought_signature": quirks.seal_placeholder}}
        target.warnings.add(WarningCode.REASONING_PLACEHOLDER)


def _fit(message: Json, target: Target, is_last: bool = False) -> Json:
    quirks = target.model.quirks
    if message["role"] == "developer" and not quirks.developer_role:
        message = message | {"role": "system"}
    if "pinned" in message:
        message = {field: value for field, value in message.items() if field != "pinned"}
    if quirks.strict_messages and (unknown := message.keys() - _STANDARD):
        message = dict(message)
        known = {quirks.reasoning_field, *quirks.seal_fields, quirks.prefill if is_last else ""}
        for field in sorted(unknown - known):
            drop(message, field, target)
    if quirks.strict_messages and type(message.get("content")) is list:
        message = message | {
            "content": [_standard_part(part, target) for part in message["content"]]
        }
    return message


def _standard_part(part: Json, target: Target) -> Json:
    """A text or a picture, without other providers' fields, such as `cache_control`."""
    if part.get("type") in ("text", "image_url") and len(part) > 2:
        part = dict(part)
        for field in sorted(part.keys() - {"type", part["type"]}):
            drop(part, field, target)
    return part
