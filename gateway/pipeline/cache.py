"""The exact response cache. It keeps a provider's own frames, and a hit replays them for free."""

import hashlib

import msgspec

from gateway.core import codec
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import Warnings
from gateway.dialects import spoken_to
from gateway.pipeline.attempt import Attempt
from gateway.pipeline.choosing import Choice
from gateway.pipeline.exchange import Exchange
from gateway.pipeline.relay import Relay, relay_for
from gateway.routing.lineup import Lineup

MAX_ANSWER_BYTES = 2**20

# A replay could not repeat these, or should not.
_UNREPEATABLE = {
    *("output_capped", "fallback", "tool_call_repaired", "tool_call_invalid"),
    *("json_repaired", "json_reformatted", "json_invalid"),
}


class Cache:
    def __init__(self, exchange: Exchange, choice: Choice, seconds: int) -> None:
        self._exchange = exchange
        self._query = choice.query
        self._seconds = seconds
        prompt = choice.query.needs.prompt
        asked = [
            exchange.caller.user,
            exchange.report.path,
            exchange.headers.get("x-tallygate-task"),
            prompt.body,
            choice.route.spec.system if choice.route else None,
        ]
        self._key = hashlib.sha256(msgspec.json.encode(asked, order="sorted")).hexdigest()

    @classmethod
    def of(cls, exchange: Exchange, choice: Choice) -> "Cache | None":
        route = choice.route.spec.cache_seconds if choice.route else 0
        seconds = route or exchange.caller.plan.spec.cache_seconds
        return cls(exchange, choice, seconds) if seconds else None

    async def replay(self) -> Relay | None:
        exchange, prompt = self._exchange, self._query.needs.prompt
        if "no-cache" in exchange.headers.get("cache-control", ""):
            return None
        stored = await exchange.services.answers.get(self._key)
        if stored is None:
            return None
        name, upstream, dialect, frames = msgspec.msgpack.decode(stored)
        lineup = Lineup(msgspec.structs.replace(self._query, check_context=False))
        model = lineup.find(name)
        if model is None or (model.upstream, model.dialect) != (upstream, dialect):
            return None

        reader = spoken_to(model, prompt).client.reader(prompt, Warnings())
        relay = relay_for(exchange, prompt, model, lineup.safeguards(model))
        read = reader.read if prompt.stream else reader.read_whole
        for data in frames:
            if frame := reader.read(None) if data == b"[DONE]" else read(codec.decode(data)):
                relay.add(frame)
        relay.end(reader.end() if prompt.stream else [])
        exchange.answered_by(model)
        exchange.bill = Bill(reader.usage or Usage(), 0)
        exchange.report.reason = "an earlier answer to the same request"
        exchange.warnings.add("cache_hit")
        return relay

    async def keep(self, attempt: Attempt) -> None:
        exchange, model, frames = self._exchange, attempt.model, attempt.kept or []
        if exchange.report.downgraded_from or _UNREPEATABLE & exchange.warnings.details.keys():
            return
        if "no-store" in exchange.headers.get("cache-control", ""):
            return
        if sum(map(len, frames)) <= MAX_ANSWER_BYTES:
            stored = msgspec.msgpack.encode([model.name, model.upstream, model.dialect, frames])
            await exchange.services.answers.put(self._key, stored, self._seconds)
