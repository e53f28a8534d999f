"""A piece of work for a model: a client's request, or one that the gateway makes for it."""

from gateway.core.records import Purpose
from gateway.pipeline.exchange import Exchange
from gateway.routing.lineup import Lineup


class Job:
    def __init__(
        self,
        exchange: Exchange,
        lineup: Lineup,
        purpose: Purpose = "answer",
        thinking_off: bool = False,
    ) -> None:
        self.exchange = exchange
        self.lineup = lineup
        self.purpose = purpose
        self.thinking_off = thinking_off
        self.needs = lineup.query.needs
        self.prompt = self.needs.prompt
        self.has_seals = False  # history holds reasoning whose issuer is known
        self.keep_frames = False  # for the response cache
