"""OpenAI's image generation."""

from functools import partial

from gateway.core.conversation import Json, Message, Prompt, Text
from gateway.core.errors import BadAnswer
from gateway.core.money import NANO
from gateway.core.usage import Bill, Usage, count, from_totals
from gateway.dialects.base import Client, Dialect, Reply, Server, Target
from gateway.dialects.errors import openai_error
from gateway.dialects.fields import optional, required, whole_number
from gateway.dialects.fitting import drop_costly
from gateway.dialects.single import SingleReader, SingleWriter, refuse_streaming

MAX_IMAGES = 10


def parse(body: Json) -> Prompt:
    refuse_streaming(body)
    return Prompt(
        dialect="chat",
        endpoint="images",
        body=body,
        model=optional(body, "model", str) or "auto",
        messages=[Message("user", [Text(required(body, "prompt", str))])],
        n=whole_number(body, "n", MAX_IMAGES) or 1,
        output="image",
        end_user=optional(body, "user", str),
    )


def render(prompt: Prompt, target: Target) -> Json:
    # Two of these are costly fields on other routes, and ordinary ones here.
    own = {name: prompt.body[name] for name in ("prompt", "background") if name in prompt.body}
    rest = {name: value for name, value in prompt.body.items() if name not in own}
    return drop_costly(rest, target) | own | {"model": target.model.upstream}


def _read(answer: Json) -> Usage:
    if any(
        type(item.get("b64_json") or item.get("url") or 0) is not str for item in answer["data"]
    ):
        raise BadAnswer("its answer holds something that is no image")
    reported = answer.get("usage") or {}
    usage = from_totals(count(reported.get("input_tokens")), count(reported.get("output_tokens")))
    usage.images = len(answer["data"])
    return usage


def _complete(answer: Json, reply: Reply, bill: Bill) -> None:
    tokens_in, tokens_out = bill.usage.all_input, bill.usage.all_output
    answer["usage"] = {
        "input_tokens_details": {"text_tokens": tokens_in, "image_tokens": 0},
        **(answer.get("usage") or {}),
        "input_tokens": tokens_in,
        "output_tokens": tokens_out,
        "total_tokens": tokens_in + tokens_out,
        "cost": bill.cost / NANO,
    }


IMAGES = Dialect(
    "chat",
    Server(parse, lambda body, _: body, partial(SingleWriter, complete=_complete), openai_error),
    Client("/images/generations", render, lambda *_: SingleReader(_read)),
)
