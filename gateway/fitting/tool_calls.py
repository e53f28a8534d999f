"""Calls of a tool that has a new name or became a function: in the history, and in the answer."""

from msgspec import Struct, structs

from catalog.schema import DialectName
from gateway.config.models import Model
from gateway.core import codec
from gateway.core.answer import Event, Frame
from gateway.core.conversation import Call, Json, Message, Part, Prompt, Tool, calls_in
from gateway.core.segments import by_segment, concatenated, for_whole
from gateway.dialects.base import Target
from gateway.dialects.fields import arguments_object
from gateway.dialects.fitting import unwrap, wrap
from gateway.fitting.history.notes import with_messages
from gateway.fitting.tool_names import is_taken, new_name, new_names, new_parameters
from gateway.fitting.tools import becomes_function
from gateway.routing.tool_types import lacks_tool

# The items of a Responses history that a provider with nothing but functions takes.
_PLAIN_ITEMS = (None, "message", "reasoning", "function_call", "function_call_output")


def fit_calls(prompt: Prompt, target: Target) -> Prompt:
    """The history may call tools that are no longer declared, or that the model made up."""
    model, quirks = target.model, target.model.quirks
    called = _called_names(prompt.messages)
    wraps = _has_freeform_calls(prompt.messages) and _needs_functions(prompt, model)
    native = prompt.dialect == model.dialect == "responses"
    flattens = native and quirks.tool_types is not None
    members = _namespaced_calls(prompt.messages) if native and not flattens else ()
    if any(_is_refused_member(call, model) for call in members):
        messages = [_outside_namespaces(turn, model) for turn in prompt.messages]
        prompt = structs.replace(prompt, messages=messages)
    refused = {name for name in called if not is_taken(name, quirks)}
    parameters = new_parameters(prompt.tools, quirks) if called else {}
    if not (refused or wraps or flattens or parameters):
        return prompt

    names = new_names(prompt.tools, quirks)
    used = {*names.values(), *(tool.name for tool in prompt.tools)}
    names |= {name: new_name(name, quirks, used) for name in refused - names.keys()}
    messages = [_as_functions(turn) if flattens else turn for turn in prompt.messages]
    if parameters:
        messages = [_with_parameters(turn, parameters) for turn in messages]
    return with_messages(prompt, [_fitted(turn, names, wraps) for turn in messages])


@by_segment(lambda each: set().union(*each))
def _called_names(messages: list[Message]) -> set[str]:
    return {call.name for call in calls_in(messages)}


@by_segment(any)
def _has_freeform_calls(messages: list[Message]) -> bool:
    return any(call.freeform for call in calls_in(messages))


@by_segment(concatenated)
def _namespaced_calls(messages: list[Message]) -> list[Call]:
    return [call for call in calls_in(messages) if call.source and call.source.get("namespace")]


def _needs_functions(prompt: Prompt, model: Model) -> bool:
    """Few chat providers take a custom call, so one stays only while such a tool is declared."""
    is_left_over = all(tool.kind != "freeform" for tool in prompt.tools)
    in_doubt = model.dialect == "chat" and not model.provider.is_custom
    return lacks_tool(model, "custom") or (is_left_over and in_doubt)


def _is_refused_member(part: Part, model: Model) -> bool:
    item = part.source if type(part) is Call and part.source else {}
    return bool(item.get("namespace")) and not is_taken(str(item.get("name")), model.quirks)


def _outside_namespaces(turn: Message, model: Model) -> Message:
    if not any(_is_refused_member(part, model) for part in turn.parts):
        return turn
    return turn.with_parts(
        [structs.replace(p, source=None) if _is_refused_member(p, model) else p for p in turn.parts]
    )


def _as_functions(message: Message) -> Message:
    items = message.source if type(message.source) is list else []
    if all(item.get("type") in _PLAIN_ITEMS and not item.get("namespace") for item in items):
        return message
    parts = [structs.replace(p, source=None) if type(p) is Call else p for p in message.parts]
    source = message.source if message.role == "assistant" else None
    return Message(message.role, parts, source, edited=True, pinned=message.pinned)


def _with_parameters(message: Message, parameters: dict[str, dict[str, str]]) -> Message:
    if not any(call.name in parameters for call in message.calls):
        return message
    return message.with_parts(
        [_rekeyed(p, parameters.get(p.name)) if type(p) is Call else p for p in message.parts]
    )


def _rekeyed(call: Call, names: dict[str, str] | None) -> Call:
    if not names or not (given := arguments_object(call.arguments)):
        return call
    given = {names.get(name, name): value for name, value in given.items()}
    text, source = codec.encode_text(given), call.source
    if source:
        source = source | {k: v for k, v in (("input", given), ("arguments", text)) if k in source}
    return structs.replace(call, arguments=text, source=source)


def _fitted(message: Message, names: dict[str, str], wraps: bool) -> Message:
    if message.role == "tool" and type(source := message.source) is dict:
        if type(name := source.get("name")) is str and name in names:
            return structs.replace(message, source=source | {"name": names[name]})
    elif any(call.name in names or (wraps and call.freeform) for call in message.calls):
        return message.with_parts([_fitted_call(part, names, wraps) for part in message.parts])
    return message


def _fitted_call(part: Part, names: dict[str, str], wraps: bool) -> Part:
    if type(part) is not Call:
        return part
    if wraps and part.freeform:
        part = structs.replace(part, arguments=wrap(part.arguments), freeform=False)
    return _renamed(part, names[part.name]) if part.name in names else part


def _renamed(call: Call, name: str) -> Call:
    source = call.source
    if source and source.get("name") == call.name:
        source = source | {"name": name}
    return structs.replace(call, name=name, source=source)


def _inverted(names: dict[str, str]) -> dict[str, str]:
    return {sent: own for own, sent in names.items()}


def _are_shown_as_is(tools: list[Tool], dialect: DialectName, model: Model) -> bool:
    if new_names(tools, model.quirks) or new_parameters(tools, model.quirks):
        return False
    return not any(becomes_function(tool, dialect, model) for tool in tools)


class CallMapping(Struct, frozen=True):
    """Turns the calls of one model's answer into calls of the client's own tools."""

    shown: Prompt  # with the tools under the names that the model knows
    _own_names: dict[str, str]
    _own_parameters: dict[str, dict[str, str]]
    _functions: dict[str, bool]  # the tools that became one, and whether each takes plain text

    @classmethod
    def of(cls, prompt: Prompt, model: Model) -> "CallMapping | None":
        """None if the model sees the tools as they are."""
        if not prompt.tools or for_whole(_are_shown_as_is, prompt.tools, prompt.dialect, model):
            return None
        names = new_names(prompt.tools, model.quirks)
        changed = [tool for tool in prompt.tools if becomes_function(tool, prompt.dialect, model)]
        parameters = new_parameters(prompt.tools, model.quirks)
        tools = [structs.replace(t, name=names.get(t.name, t.name)) for t in prompt.tools]
        return cls(
            structs.replace(prompt, tools=tools),
            _inverted(names),
            {tool: _inverted(each) for tool, each in parameters.items()},
            {tool.name: tool.kind == "freeform" for tool in changed},
        )

    def restore(self, events: list[Event]) -> list[Event]:
        """Each call must be whole."""
        return [self.restore_call(event) if type(event) is Call else event for event in events]

    def restore_frame(self, frame: Frame) -> None:
        """What a writer copies from the provider's own frame, and does not take from the events."""
        if self.shown.dialect == "responses":
            response: Json = frame.source.get("response") or frame.source
            response.pop("tools", None)  # the writer then repeats the client's
            response.pop("tool_choice", None)

    def restore_call(self, call: Call) -> Call:
        call = _renamed(call, self._own_names.get(call.name, call.name))
        call = _rekeyed(call, self._own_parameters.get(call.name))
        if call.name not in self._functions or call.freeform:
            return call
        if self._functions[call.name]:
            return structs.replace(call, arguments=unwrap(call.arguments), freeform=True)
        # Without the provider's item, a Responses writer makes one of the tool's own type.
        return structs.replace(call, source=None) if self.shown.dialect == "responses" else call
