"""A chat request, checked and put into the neutral form."""

from typing import Any

from catalog.schema import Output
from gateway.core import codec
from gateway.core.conversation import (
    Call,
    Foreign,
    Json,
    JsonFormat,
    Media,
    Message,
    Part,
    Prompt,
    Reasoning,
    Result,
    Role,
    Text,
    Tool,
    ToolChoice,
    detailed_messages,
)
from gateway.core.errors import invalid
from gateway.core.segments import Segment, Segmented, by_segment
from gateway.dialects import fields
from gateway.dialects.chat.reasoning import (
    REASONING_FIELDS,
    reasoning_text,
    signatures,
    thinking_text,
)
from gateway.dialects.chat.usage import asks_for_running_usage
from gateway.dialects.fields import an_object, bounded, optional, required, whole_number
from gateway.dialects.known_fields import cap_by_another_name, with_unparsed
from gateway.dialects.prefixes import Prefix

CAP_FIELDS = ("max_tokens", "max_completion_tokens")
THINKING_FIELDS = ("reasoning_effort", "reasoning", "thinking", "enable_thinking")

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TRANSLATED = {
    *("model", "messages", "stream", "stream_options", "n", "response_format", "modalities"),
    *("tools", "tool_choice", "parallel_tool_calls", "temperature", "top_p", "stop"),
    *("user", "safety_identifier", "prompt_cache_key", *CAP_FIELDS, *THINKING_FIELDS),
}
_MESSAGE_FIELDS = {
    *("role", "content", "name", "tool_calls", "tool_call_id", "function_call", "refusal"),
    *("pinned", "prefix", "partial", "cache_control", "annotations", "parsed", "index"),
    *REASONING_FIELDS,
}
_BARE = {"model", "messages", "stream"}
_UNTRANSLATABLE = ("functions", "audio")


def parse(body: Json, prefix: Prefix | None = None) -> Prompt:
    model = required(body, "model", str)
    written = bounded(required(body, "messages", list), "messages", fields.MAX_MESSAGES, least=1)
    foreign = [name for name in _UNTRANSLATABLE if body.get(name)]
    if prefix:
        messages: list[Message] = Segmented(prefix.parsed(written, _segment))
    else:
        messages = _messages(written, 0)
    prompt = Prompt(dialect="chat", body=body, model=model, messages=messages)
    prompt.stream = bool(optional(body, "stream", bool))
    prompt.untranslatable = foreign
    if not body.keys() <= _BARE:
        _read_options(prompt, body, prefix)
    elif not detailed_messages(messages):
        return prompt
    prompt.unknown_fields = ["messages"] if _has_unknown_fields(messages) else []
    return with_unparsed(prompt)


def _messages(written: list[Any], start: int) -> list[Message]:
    return [
        _plain_message(item) or _message(item, f"messages[{at}]")
        for at, item in enumerate(written, start)
    ]


def _segment(written: list[Any], start: int) -> Segment[Message]:
    return Segment(_messages(written, start), source=written)


@by_segment(any)
def _has_unknown_fields(messages: list[Message]) -> bool:
    detailed = [message.source for message in messages if not message.plain]
    return any(source[field] for source in detailed for field in source.keys() - _MESSAGE_FIELDS)


def _read_options(prompt: Prompt, body: Json, prefix: Prefix | None) -> None:
    prompt.running_usage = asks_for_running_usage(body)
    prompt.tools = _tools(body, prefix)
    prompt.tool_choice = _tool_choice(body)
    prompt.format = _format(body)
    prompt.max_output = max(
        whole_number(body, name) or 0 for name in CAP_FIELDS
    ) or cap_by_another_name(body)
    prompt.n = whole_number(body, "n", fields.MAX_CHOICES) or 1
    prompt.output = _output(body)
    prompt.effort = _effort(body)
    prompt.sampling = fields.sampling(body)
    prompt.end_user = fields.end_user(body)
    prompt.cache_key = optional(body, "prompt_cache_key", str)
    prompt.untranslated = [key for key in body if key not in _TRANSLATED and body[key] is not None]
    if prompt.n > 1:
        prompt.untranslatable.append("n")


def with_defaults(body: Json, defaults: Json) -> Json:
    given = {name for name, value in body.items() if value is not None}
    for synonyms in (CAP_FIELDS, THINKING_FIELDS):
        if given.intersection(synonyms):
            given.update(synonyms)
    return body | {name: value for name, value in defaults.items() if name not in given}


def _plain_message(item: Any) -> Message | None:
    """Most of a long history has only the fields that every provider takes, and can go as it is."""
    try:
        role, content, size = item["role"], item.get("content"), len(item)
        if type(content) is not str:
            parts: list[Part] = []
        elif size == 2 and role in ("user", "assistant", "system"):
            return Message(role, [Text(content)], item, plain=True)
        elif size == 3 and role == "tool" and type(call_id := item["tool_call_id"]) is str:
            return Message(role, [Result(call_id, [Text(content)])], item, plain=True)
        else:
            parts = [Text(content)]
        if role != "assistant" or size != 2 + ("content" in item):
            return None
        if not (parts or content is None) or not (calls := item["tool_calls"]):
            return None
        for index, call in enumerate(calls):
            function = call["function"]
            call_id, name, arguments = call["id"], function["name"], function["arguments"]
            if not (
                type(call_id) is type(name) is str
                and arguments.strip()
                and (len(call), len(function), call["type"]) == (3, 2, "function")
            ):
                return None
            parts.append(Call(call_id, name, arguments, index, False, call))
    except (AttributeError, KeyError, TypeError):
        return None
    return Message(role, parts, item, plain=True)


def _message(item: Any, path: str) -> Message:
    source = an_object(item, path)
    role = _ROLES.get(required(source, "role", str, path))
    if role is None:
        raise invalid(f"{path}.role", "must be system, developer, user, assistant or tool")

    content = source.get("content")
    parts: list[Part]
    if type(content) is str:
        parts = [Text(content)]
    elif type(content) is list:
        parts = [_part(part, f"{path}.content[{at}]") for at, part in enumerate(content)]
    elif content is None and role in ("assistant", "tool"):
        parts = []
    else:
        raise invalid(f"{path}.content", "must be a string or an array of parts")

    if role == "assistant":
        parts = _assistant_parts(source, parts, path)
    elif role == "tool":
        id_field = "name" if source["role"] == "function" else "tool_call_id"
        parts = [Result(required(source, id_field, str, path), parts)]
    return Message(role, parts, source, pinned=source.get("pinned") is True)


def _part(item: Any, path: str) -> Part:
    part = an_object(item, path)
    kind = required(part, "type", str, path)
    if kind in ("text", "refusal"):
        return Text(required(part, kind, str, path), part)
    if kind == "thinking":
        return Reasoning(thinking_text(part))
    if kind in ("image_url", "document_url"):
        url = part.get(kind)
        if type(url) is not str:
            url = required(required(part, kind, dict, path), "url", str, f"{path}.{kind}")
        return Media("image" if kind == "image_url" else "file", url, source=part)
    if kind == "input_audio":
        audio, path = required(part, kind, dict, path), f"{path}.{kind}"
        data = required(audio, "data", str, path)
        return Media("audio", f"data:audio/{audio.get('format')};base64,{data}", source=part)
    if kind == "file":
        file = optional(part, kind, dict, path) or part
        data, name, file_id = (
            optional(file, field, str, f"{path}.file") or ""
            for field in ("file_data", "filename", "file_id")
        )
        return Media("file", data, name, file_id, part)
    return Foreign(path, part)


def _assistant_parts(source: Json, content: list[Part], path: str) -> list[Part]:
    parts = content
    if not REASONING_FIELDS.isdisjoint(source):
        reasoning = [Reasoning(text)] if (text := reasoning_text(source)) else []
        parts = [*reasoning, *signatures(source), *content]
    for index, item in enumerate(optional(source, "tool_calls", list, path) or ()):
        where = f"{path}.tool_calls[{index}]"
        call = an_object(item, where)
        freeform = call.get("type") == "custom"
        kind, field = ("custom", "input") if freeform else ("function", "arguments")
        inner = required(call, kind, dict, where)
        arguments = inner.get(field) or ""
        if type(arguments) is not str:
            arguments = codec.encode_text(arguments)
        name = required(inner, "name", str, f"{where}.{kind}")
        call_id = optional(call, "id", str, where) or ""
        if not REASONING_FIELDS.isdisjoint(call):
            parts += signatures(call, index)
        parts.append(Call(call_id, name, arguments, index, freeform, call))
    return parts


def _tools(body: Json, prefix: Prefix | None) -> list[Tool]:
    written = bounded(optional(body, "tools", list) or [], "tools", fields.MAX_TOOLS)
    tools = prefix.parsed_tools(written, _declared) if prefix else _declared(written)
    if not (functions := optional(body, "functions", list)):
        return tools
    bounded(functions, "functions", fields.MAX_TOOLS - len(tools))
    return tools + [_tool({"function": f}, f"functions[{at}]") for at, f in enumerate(functions)]


def _declared(written: list[Any]) -> list[Tool]:
    return [_tool(item, f"tools[{at}]") for at, item in enumerate(written)]


def _tool(item: Any, path: str) -> Tool:
    source = an_object(item, path)
    kind = optional(source, "type", str, path) or "function"
    if kind not in ("function", "custom"):
        return Tool(kind, kind="hosted", source=source)
    inner, path = required(source, kind, dict, path), f"{path}.{kind}"
    return Tool(
        required(inner, "name", str, path),
        optional(inner, "description", str, path) or "",
        optional(inner, "parameters", dict, path),
        "function" if kind == "function" else "freeform",
        optional(inner, "strict", bool, path),
        source,
    )


def _tool_choice(body: Json) -> ToolChoice:
    parallel = optional(body, "parallel_tool_calls", bool) is not False
    choice: Any = body.get("tool_choice") or "auto"
    if choice in ("auto", "none", "required"):
        return ToolChoice(choice, (), parallel)
    if choice == "any":  # Mistral's name for `required`
        return ToolChoice("required", (), parallel)
    if type(choice) is not dict:
        raise invalid("tool_choice", "must be auto, none, required or an object")
    if choice.get("type") != "allowed_tools":
        return ToolChoice("required", (_tool(choice, "tool_choice").name,), parallel)
    allowed, path = required(choice, "allowed_tools", dict, "tool_choice"), "tool_choice.tools"
    names = tuple(_tool(tool, path).name for tool in required(allowed, "tools", list, path))
    return ToolChoice("required" if allowed.get("mode") == "required" else "auto", names, parallel)


def _format(body: Json) -> JsonFormat | None:
    written = optional(body, "response_format", dict)
    kind = required(written, "type", str, "response_format") if written else "text"
    if written and kind == "json_schema":
        inner, path = required(written, kind, dict, "response_format"), f"response_format.{kind}"
        name = optional(inner, "name", str, path) or "answer"
        schema = optional(inner, "schema", dict, path)
        return JsonFormat(schema, name, optional(inner, "strict", bool, path))
    return JsonFormat() if kind == "json_object" else None


def _output(body: Json) -> Output:
    wanted = optional(body, "modalities", list) or ()
    return "audio" if "audio" in wanted else "image" if "image" in wanted else "text"


def _effort(body: Json) -> str | None:
    """Reads every provider's switch for thinking, whichever provider will answer."""
    effort = optional(body, "reasoning_effort", str)
    switch = body.get("enable_thinking")
    if type(nested := body.get("reasoning")) is dict:
        effort = effort or optional(nested, "effort", str, "reasoning")
        switch = nested.get("enabled", True)
    if type(nested := body.get("chat_template_kwargs")) is dict:
        switch = nested.get("enable_thinking", switch)
    if type(nested := body.get("thinking")) is dict:
        switch = nested.get("type") != "disabled"
    if switch is False:
        return "none"
    return "medium" if switch and effort in (None, "none") else effort
