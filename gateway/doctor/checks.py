"""What each check sends, and what it takes for right.

A check returns what it saw, or raises Fault. Its requests are an ordinary chat client's, so the
gateway fits them to the provider as it would any other.
"""

import base64
import io
import random
import re
import struct
import wave
import zlib
from collections.abc import Awaitable, Callable
from typing import Literal, Protocol

from msgspec import Struct

from gateway.config.models import Model
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.usage import Usage
from gateway.doctor.replies import Fault, Reply

SMALL_CAP = 16  # the least that OpenAI's Responses API takes
LONG_PROMPT = 5_000  # words: more than Ollama's default window, and any cache's least prefix
TEMPERATURE = "31"  # the tool's result
SAMPLING: Json = {
    "temperature": 0.5,
    "top_p": 0.9,
    "seed": 1,
    "stop": ["THE END"],
    "frequency_penalty": 0.1,
    "presence_penalty": 0.1,
    "user": "doctor",
}

_HELLO = "Say hello in one word."
_WEATHER = "What is the temperature in Paris? Call the tool to find out."
_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_WORDS = ("time", "year", "work", "life", "hand", "part", "week", "case", "fact", "home", "room")


class Calls(Protocol):
    """Makes calls to one model. Raises Fault for an error."""

    model: Model
    seed: str  # differs between runs, so that no prompt is in a cache from an earlier one

    async def chat(self, said: str | list[Json], **fields: object) -> Reply: ...

    async def send(self, body: Json) -> Reply: ...


class Check(Struct, frozen=True):
    """A check, with the ability that it is about and the tokens that it is likely to use."""

    name: str
    run: Callable[[Calls], Awaitable[str]]
    likely: Usage
    declares: tuple[Literal["features", "input"], str] | None = None
    applies: Callable[[Model], object] = lambda model: True


async def _answer(calls: Calls) -> str:
    reply = await calls.chat(_HELLO)
    _expect_text(reply)
    _expect_usage(reply)
    return f"{reply.usage.all_input} tokens in, {reply.usage.all_output} out"


async def _cap(calls: Calls) -> str:
    # With no `cap_field`, a provider is sent whichever field the client used.
    passes_on = calls.model.dialect == "chat" and not calls.model.quirks.cap_field
    messages = [_turn("user", "Describe the sea in five sentences.")]  # it ends even with no cap
    for field in ("max_tokens", "max_completion_tokens")[: 1 + passes_on]:
        reply = await calls.send({"messages": messages, field: SMALL_CAP})
        if (written := reply.usage.all_output) > 2 * SMALL_CAP:
            sent = calls.model.quirks.cap_field or field
            raise Fault("cap_ignored", f"it wrote {written} tokens, with {sent} = {SMALL_CAP}")
        if reply.finish != "length" and written < SMALL_CAP:
            raise Fault("not_seen", "its answer ended before the cap")
    return f"it stops at a cap of {SMALL_CAP} tokens"


async def _stream(calls: Calls) -> str:
    reply = await calls.chat(_HELLO, stream=True, stream_options={"include_usage": True})
    _expect_text(reply)
    _expect_usage(reply)
    return "it streams, and gives its usage"


async def _sampling(calls: Calls) -> str:
    await calls.chat(_HELLO, **SAMPLING)
    return "a request with the usual sampling fields is answered"


async def _turns(calls: Calls) -> str:
    await calls.chat(
        [
            _turn("system", "You are a helpful assistant."),
            _turn("developer", "Be brief."),
            _turn("user", "Hi."),
            _turn("assistant", ""),
            _turn("user", "Are you there?"),
            _turn("assistant", "Yes."),
            _turn("user", "Good."),
            _turn("user", "One more thing."),
            _turn("system", "Stay brief."),
            _turn("user", _HELLO),
        ]
    )
    return "late system turns, an empty turn and repeated roles are answered"


async def _reasoning(calls: Calls) -> str:
    reply = await calls.chat("Is 391 a prime? Answer yes or no.", reasoning_effort="low")
    if not reply.reasoned:
        raise Fault("not_seen", "it showed and counted no reasoning")
    return "it reasons when it is given an effort"


async def _tools(calls: Calls) -> str:
    fields: Json = {"tools": [_tool("get_weather", _CITY)]}
    if "reasoning" in calls.model.abilities:
        fields["reasoning_effort"] = "low"
    first = await calls.chat(_WEATHER, **fields)
    _expect_call(first)
    # Like most clients, this drops the reasoning, which the gateway must then restore.
    made = [_call(call.id, call.name, call.arguments) for call in first.message.calls]
    history = [
        _turn("user", _WEATHER),
        {"role": "assistant", "content": first.message.text or None, "tool_calls": made},
        *(_result(call["id"], f'{{"celsius": {TEMPERATURE}}}') for call in made),
    ]
    if TEMPERATURE not in (await calls.chat(history, **fields)).message.text:
        raise Fault("wrong_answer", "it called the tool, but did not use the result")
    return f"a loop of two steps, {'with' if first.reasoned else 'without'} reasoning"


async def _forced_tool(calls: Calls) -> str:
    tools = [_tool("get_weather", _CITY)]
    _expect_call(await calls.chat("I am in Paris.", tools=tools, tool_choice="required"))
    return "it calls a tool when it must"


async def _tool_history(calls: Calls) -> str:
    name = "mcp__a_server_with_a_rather_long_name__list_all_the_open_windows_on_the_desk"
    call_id = "toolu_" + "0123456789" * 4
    history = [
        _turn("user", "Which windows are open?"),
        {"role": "assistant", "content": None, "tool_calls": [_call(call_id, name, "{}")]},
        _result(call_id, "None."),
        _turn("user", _HELLO),
    ]
    await calls.chat(history, tools=[_tool(name, {"type": "object"})])
    return "another model's call, with a long name and id, is answered"


async def _json(calls: Calls) -> str:
    # The prompt names no key, so only a model that was given the schema can fit it.
    keys = {"capital_city": {"type": "string"}, "is_large": {"type": "boolean"}}
    schema = {"type": "object", "properties": keys, "required": list(keys)}
    wanted = {"name": "city", "strict": True, "schema": schema | {"additionalProperties": False}}
    reply = await calls.chat(
        "Give the capital of France as JSON.",
        response_format={"type": "json_schema", "json_schema": wanted},
    )
    try:
        value = codec.decode(reply.message.text)
        fits = {key: type(item) for key, item in value.items()} == {
            "capital_city": str,
            "is_large": bool,
        }
    except (ValueError, AttributeError):
        fits = False
    if not fits or "json_reformatted" in reply.warnings:
        raise Fault("wrong_answer", "its own answer does not fit the schema")
    return "its answer fits a schema"


async def _image(calls: Calls) -> str:
    question = {"type": "text", "text": "Name the two colours of this picture."}
    picture = {"type": "image_url", "image_url": {"url": _green_and_yellow()}}
    reply = await calls.chat([{"role": "user", "content": [question, picture]}])
    if not {"green", "yellow"} <= set(re.findall("[a-z]+", reply.message.text.lower())):
        raise Fault("wrong_answer", f"it took a green and yellow picture for {_excerpt(reply)}")
    return "it names the colours of a picture"


async def _window(calls: Calls) -> str:
    words = _long_prompt(calls)
    counted = (await calls.chat([_notes(words), _turn("user", _HELLO)])).usage.all_input
    if counted < len(words):  # no tokenizer makes one token of two of these words
        message = f"it was sent {len(words):,} words, and counted {counted:,} tokens"
        raise Fault("truncated", message, counted)
    return f"it takes {counted:,} tokens; no more were sent"


async def _max_output(calls: Calls) -> str:
    most = calls.model.facts.max_output
    reply = await calls.chat(_HELLO, max_tokens=most)
    capped = reply.warnings.get("output_capped", "")
    if "for the limit" in capped:
        raise Fault("unjudged", f"the budget cannot reserve {most:,} tokens")
    if sent := re.match(r"\d+", capped):
        return f"it takes a cap of {int(sent[0]):,} tokens, which is all that its window leaves"
    return f"it takes a cap of {most:,} tokens"


async def _cache(calls: Calls) -> str:
    turns = [_notes(_long_prompt(calls)), _turn("user", "Hi.")]
    for _ in range(2):
        turns += [_turn("assistant", "Hello."), _turn("user", _HELLO)]
        usage = (await calls.chat(turns)).usage
    if not usage.cached_input:
        raise Fault("not_seen", "it reported no cached tokens for a repeated prompt")
    seen = f"{usage.cached_input / usage.all_input:.0%} of a next turn is read from its cache"
    price = calls.model.facts.price
    unpriced = price.input and price.cached_input is None
    return f"{seen}, with no cached_input price" if unpriced else seen


async def _audio(calls: Calls) -> str:
    question = {"type": "text", "text": "Say in one word what you hear."}
    sound = {"type": "input_audio", "input_audio": {"data": _silence(), "format": "wav"}}
    reply = await calls.chat([{"role": "user", "content": [question, sound]}])
    _expect_text(reply)
    _expect_usage(reply)
    return "a second of sound is answered in text"


async def _embedding(calls: Calls) -> str:
    reply = await calls.send({"input": ["A cat sleeps.", "Taxes are due in April."]})
    vectors = reply.vectors
    if len(vectors) != 2 or vectors[0] == vectors[1] or len(vectors[0]) != len(vectors[1]):
        raise Fault("wrong_answer", "two texts did not get two different vectors of one length")
    _expect_usage(reply)
    return f"vectors of {len(vectors[0]):,} numbers"


def _has_tools(model: Model) -> bool:
    return "tools" in model.abilities


def _can_be_forced(model: Model) -> bool:
    quirks = model.quirks
    cannot_stop = quirks.forced_tools == "without_thinking" and quirks.thinking_off is None
    return _has_tools(model) and quirks.forced_tools != "no" and not cannot_stop


_SHORT = Usage(input=100, output=50)

# Each runs with the changes that mended those before it. If the first gets no answer, none follows.
CONVERSATION = (
    Check("answer", _answer, _SHORT),
    Check("cap", _cap, _SHORT),
    Check("stream", _stream, _SHORT),
    Check("sampling", _sampling, _SHORT),
    Check("turns", _turns, _SHORT),
    Check("reasoning", _reasoning, Usage(input=50, output=500), ("features", "reasoning")),
    Check("tools", _tools, Usage(input=1_000, output=400), ("features", "tools")),
    Check("forced_tool", _forced_tool, Usage(input=500, output=50), applies=_can_be_forced),
    Check("tool_history", _tool_history, Usage(input=600, output=50), applies=_has_tools),
    Check("json", _json, Usage(input=200, output=50), ("features", "json")),
    Check("image", _image, Usage(input=500, output=50), ("input", "image")),
    Check("window", _window, Usage(input=LONG_PROMPT, output=50)),
    Check("max_output", _max_output, _SHORT, applies=lambda model: model.facts.max_output),
    Check("cache", _cache, Usage(input=2 * LONG_PROMPT, output=100)),
)
AUDIO = (Check("audio", _audio, _SHORT),)  # OpenAI's audio models refuse a call of text alone
EMBEDDING = (Check("embedding", _embedding, Usage(input=20)),)


def checks_for(model: Model) -> tuple[Check, ...]:
    """None for a model that neither converses nor embeds."""
    if "embedding" in model.facts.output:
        return EMBEDDING
    if "audio" in model.facts.output and "audio" in model.facts.input:
        return AUDIO
    converses = "text" in model.facts.output and not model.quirks.completions_only
    return CONVERSATION if converses else ()


def _expect_text(reply: Reply) -> None:
    if not reply.message.text.strip():
        raise Fault("wrong_answer", f"its answer has no text, and ended with {reply.finish}")


def _expect_usage(reply: Reply) -> None:
    if "usage_estimated" in reply.warnings:
        raise Fault("no_usage", "it gives no usage, so its calls are billed by an estimate")


def _expect_call(reply: Reply) -> None:
    if not reply.message.calls:
        raise Fault("wrong_answer", f"it called no tool, and said {_excerpt(reply)}")
    if "tool_call_invalid" in reply.warnings:
        raise Fault("wrong_answer", "its call does not fit the tool")


def _excerpt(reply: Reply, most: int = 80) -> str:
    text = " ".join(reply.message.text.split())
    return f"`{text[:most]}{'…' if text[most:] else ''}`"


def _turn(role: str, text: str) -> Json:
    return {"role": role, "content": text}


def _tool(name: str, parameters: Json) -> Json:
    function = {"name": name, "description": name.replace("_", " "), "parameters": parameters}
    return {"type": "function", "function": function}


def _call(id: str, name: str, arguments: str) -> Json:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(call_id: str, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def _long_prompt(calls: Calls) -> list[str]:
    """Words that leave room for an answer, even at the gateway's higher estimate of them."""
    window = calls.model.window
    count = min(LONG_PROMPT, window * 55 // 100) if window else LONG_PROMPT
    return random.Random(calls.seed).choices(_WORDS, k=count)


def _notes(words: list[str]) -> Json:
    return _turn("system", f"Ignore these notes: {' '.join(words)}")


def _silence(rate: int = 16_000) -> str:
    """A second of it as a WAV file, in base64."""
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, rate, rate, "NONE", ""))
        sound.writeframes(bytes(2 * rate))
    return base64.b64encode(file.getvalue()).decode()


def _green_and_yellow(side: int = 64) -> str:
    """A PNG, as a data URL."""
    row = b"\0" + bytes((0, 160, 0)) * (side // 2) + bytes((255, 230, 0)) * (side // 2)
    head = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n"
    for chunk in (b"IHDR" + head, b"IDAT" + zlib.compress(row * side), b"IEND"):
        png += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
