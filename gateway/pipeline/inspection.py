"""The routes that tell a client about its request without answering it."""

from msgspec import structs

from gateway.core import codec
from gateway.core.conversation import Json, Prompt
from gateway.dialects.chat.history import as_written
from gateway.dialects.fields import whole_number
from gateway.pipeline import choosing, pictures
from gateway.pipeline.admission import admit
from gateway.pipeline.context import COMPACT_TO, UNKNOWN_WINDOW, compacted
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.job import Job
from gateway.pipeline.preparing import guard_account
from gateway.routing.lineup import Lineup
from gateway.safeguards.tokens import message_tokens, overhead_tokens


async def explain(exchange: Exchange, prompt: Prompt) -> None:
    choice = await choosing.inspect(exchange, guard_account(exchange, prompt), may_call=False)
    reading = choice.reading
    decision: Json = {
        "model": None,
        "task": reading.task,
        "tier": None,
        "confidence": round(reading.confidence, 4),
        "difficulty": round(reading.difficulty, 4),
        "reason": f"a fixed reply, by {choice.why}",
        "rejected": [],
    }
    drawn = pictures.wants_picture(exchange, choice)
    lineup = pictures.painters(exchange, choice.query.name, "") if drawn else Lineup(choice.query)
    if choice.reply is None:
        await admit(Job(exchange, lineup), dry=True)
        decision |= {
            "model": lineup.model.name,
            "tier": lineup.model.facts.tier,
            "reason": f"{choice.why}; {lineup.reason}" if choice.why else lineup.reason,
            "downgraded_from": lineup.downgraded_from and lineup.downgraded_from.name,
            "rejected": [{"model": model, "why": why} for model, why in lineup.rejected()],
        }
    await exchange.respond(200, codec.encode(decision))


async def measure(exchange: Exchange, prompt: Prompt) -> Json:
    """A prompt's size for the model that it would get, with a tokenizer where one applies."""
    choice = await choosing.inspect(exchange, prompt, may_call=False)
    model = Lineup(structs.replace(choice.query, check_context=False)).model
    counts = await exchange.services.vocabulary.count(prompt) if model.quirks.tokenizer else None
    each = counts.messages if counts else [message_tokens(turn) for turn in prompt.messages]
    total = counts.total if counts else sum(each) + overhead_tokens(prompt)
    window = model.facts.context_window
    return {
        "model": model.name,
        "input_tokens": total,
        "messages": each,
        "context_window": window,
        "context_used": round(total / window, 4) if window else None,
        "estimated": counts is None,
    }


async def count_tokens(exchange: Exchange, prompt: Prompt) -> None:
    await exchange.respond(200, codec.encode(await measure(exchange, prompt)))


async def compact(exchange: Exchange, prompt: Prompt) -> None:
    size = await measure(exchange, prompt)
    # Asked for outright, it must do something even for a conversation that still fits.
    usual = min((size["context_window"] or UNKNOWN_WINDOW) * COMPACT_TO, size["input_tokens"] / 2)
    target = whole_number(prompt.body, "target_tokens") or int(usual)
    result = await compacted(exchange, prompt, target)
    overhead = overhead_tokens(prompt)
    outcome = {
        "messages": [as_written(message) for message in result.messages],
        "tokens_before": result.before + overhead,
        "tokens_after": result.after + overhead,
        "shortened": result.shortened,
        "summarised": result.summarised,
    }
    await exchange.respond(200, codec.encode(outcome))
