"""A piece of work for a model: a client's request, or one that the gateway makes for it."""

from msgspec import Struct

from gateway.core.conversation import Prompt
from gateway.core.records import Purpose
from gateway.pipeline.exchange import Exchange
from gateway.routing.lineup import Lineup
from gateway.routing.needs import Needs


class Job(Struct):
    exchange: Exchange
    lineup: Lineup
    purpose: Purpose = "answer"
    thinking_off: bool = False
    has_seals: bool = False  # history holds reasoning whose issuer is known
    keep_frames: bool = False  # for the response cache

    @property
    def needs(self) -> Needs:
        return self.lineup.query.needs

    @property
    def prompt(self) -> Prompt:
        return self.lineup.query.needs.prompt
