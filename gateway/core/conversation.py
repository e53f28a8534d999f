"""The neutral form of a request, which routing, safeguards and every dialect share.

`source` is always the JSON that the sender wrote. When the provider speaks the client's dialect
the sources are what is sent, so fields that we do not know survive.
"""

from secrets import token_hex
from typing import Any, Literal, TypeGuard

from msgspec import Struct, field

from catalog.schema import DialectName, Modality, Output
from gateway.core.operations import CONVERSATION, Operation, Units
from gateway.core.segments import by_segment, concatenated

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]

REFUSAL: Json = {"type": "refusal"}  # the source of a text in which a model declines


class Text(Struct, gc=False):
    """Visible text, or in a stream one piece of it."""

    text: str
    source: Json | None = None


class Media(Struct):
    """An image, audio clip or file, inline or by reference."""

    kind: Modality
    url: str  # a `data:` URL when inline; empty when only `file_id` names it
    name: str = ""
    file_id: str = ""
    source: Json | None = None


class ReasoningSignature(Struct):
    """Signed or encrypted reasoning, which only the provider that issued it can read."""

    dialect: DialectName
    data: Json
    token: str = ""  # the opaque string inside, which identifies it when a client returns it


class Reasoning(Struct, gc=False):
    """A model's reasoning: text, a signature, or both."""

    text: str
    # Stored blobs use the key "seal".
    signature: ReasoningSignature | None = field(default=None, name="seal")
    issuer: str = ""  # the provider that wrote it, where we know
    restored: bool = False  # the client had dropped it


class Call(Struct, gc=False):
    """A tool call. In a stream, later pieces share its index and add only arguments."""

    id: str
    name: str
    arguments: str
    index: int = 0
    freeform: bool = False  # a custom tool's input is text, not JSON
    source: Json | None = None


class Result(Struct, gc=False):
    """The result of a tool call."""

    call_id: str
    parts: "list[Part]"
    failed: bool = False
    source: Json | None = None


class Foreign(Struct):
    """Content that cannot be translated out of its own dialect."""

    field: str
    source: Json
    issuer: str = ""  # the provider that encrypted it, where we know


Part = Text | Media | Reasoning | Call | Result | Foreign


class Message(Struct, gc=False):
    """One turn. A message of role `tool` holds results and nothing else."""

    role: Role
    parts: list[Part]
    source: Any = None
    edited: bool = False  # the parts no longer match the source
    pinned: bool = False  # the client asked that compaction keep it
    # Only text, calls and textual results, in a source that every provider of its dialect takes.
    plain: bool = False

    @property
    def text(self) -> str:
        return text_of(self.parts)

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.parts if type(part) is Call]

    def with_parts(self, parts: list[Part]) -> "Message":
        return Message(self.role, parts, self.source, edited=True, pinned=self.pinned)


class Tool(Struct):
    """A tool that the model may call."""

    name: str
    description: str = ""
    schema: Json | None = None
    # The provider runs a hosted tool. The client runs a toolset, which the provider defines.
    kind: Literal["function", "freeform", "hosted", "toolset"] = "function"
    strict: bool | None = None
    source: Json | None = None
    edited: bool = False  # it no longer matches the source

    @property
    def is_own(self) -> bool:
        """Whether the client defines and names it. Any other tool's name is its type."""
        return self.kind == "function" or self.kind == "freeform"


class ToolChoice(Struct, frozen=True):
    """Whether the model must call a tool, and which ones it may call."""

    mode: Literal["auto", "none", "required"] = "auto"
    names: tuple[str, ...] = ()  # empty: any tool
    parallel: bool = True


class JsonFormat(Struct):
    """A request that the answer be JSON."""

    schema: Json | None = None  # None: any JSON object
    name: str = "answer"
    strict: bool | None = None
    edited: bool = False  # it no longer matches the body


class Prompt(Struct, kw_only=True):
    """A request to a model, independent of its dialect."""

    dialect: DialectName
    body: Json  # as the client sent it; empty in a prompt that the gateway wrote
    model: str
    messages: list[Message]
    operation: Operation = CONVERSATION
    token_ids: int = 0  # how many the input has in place of text
    stream: bool = False
    running_usage: bool = False  # each chunk is to carry the usage so far
    tools: list[Tool] = []
    tool_choice: ToolChoice = ToolChoice()
    format: JsonFormat | None = None
    max_output: int | None = None
    n: int = 1
    output: Output = "text"
    units: Units | None = None  # where it may be priced by other units than tokens
    effort: str | None = None  # "none" is thinking off; None is the provider's default
    sampling: Json = {}  # temperature, top_p and stop (a list), which every dialect has
    untranslated: list[str] = []  # fields that another dialect drops, with a warning
    untranslatable: list[str] = []  # fields that rule out a provider of another dialect
    unknown_fields: list[str] = []  # their effect on the size of the prompt is not known
    unparsed_tokens: int = 0  # in the body, but in none of the fields above
    unseen_tokens: int = 0  # how far an upload may be above its estimate
    has_references: bool = False  # to stored items, which `messages` lacks
    end_user: str | None = None
    cache_key: str | None = None
    attribution: str = ""  # Claude Code's, which was taken out of the body
    tags: str | None = None  # of the headers and the body, if the body had any

    @property
    def in_tool_loop(self) -> bool:
        return bool(self.messages) and self.messages[-1].role == "tool"


def is_inline_image(part: Part) -> TypeGuard[Media]:
    return type(part) is Media and part.kind == "image" and part.url[:5].lower() == "data:"


def new_call_id() -> str:
    return f"call_{token_hex(12)}"


def text_of(parts: list[Part]) -> str:
    """The visible text of some parts, that of tool results included."""
    if len(parts) == 1 and type(only := parts[0]) is Text:
        return only.text
    return "\n".join([part.text for part in leaves(parts) if type(part) is Text])


def leaves(parts: list[Part]) -> list[Part]:
    """The parts, with each tool result replaced by the parts inside it."""
    flat: list[Part] = []
    for part in parts:
        if type(part) is Result:
            flat += part.parts
        else:
            flat.append(part)
    return flat


@by_segment("".join)
def roles_of(messages: list[Message]) -> str:
    """A letter for each turn: s, u, a or t."""
    return "".join([message.role[0] for message in messages])


@by_segment(concatenated)
def detailed_messages(messages: list[Message]) -> list[Message]:
    return [message for message in messages if not message.plain]


@by_segment(concatenated)
def calls_in(messages: list[Message]) -> list[Call]:
    turns = [message for message in messages if message.role == "assistant"]
    return [part for turn in turns for part in turn.parts if type(part) is Call]


@by_segment(concatenated)
def non_text_parts(messages: list[Message]) -> list[Media | Foreign]:
    """Those inside tool results included."""
    return [
        part
        for message in messages
        if not message.plain
        for part in leaves(message.parts)
        if type(part) is Media or type(part) is Foreign
    ]


@by_segment(concatenated)
def reasoning_in(messages: list[Message]) -> list[Reasoning]:
    parts = [part for message in messages if not message.plain for part in message.parts]
    return [part for part in leaves(parts) if type(part) is Reasoning]


def texts_by_role(role: Role, messages: list[Message]) -> list[str]:
    return [
        part.text
        for message in messages
        if message.role == role
        for part in message.parts
        if type(part) is Text
    ]
