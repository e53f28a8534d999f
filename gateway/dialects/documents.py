"""For routes that read a prompt and answer with a JSON document about it."""

from msgspec import structs

from gateway.core import codec
from gateway.core.answer import Event, Frame
from gateway.core.conversation import Json, Prompt
from gateway.core.usage import Bill
from gateway.dialects.base import Dialect
from gateway.dialects.single import WholeWriter


def answering_with_document(dialect: Dialect) -> Dialect:
    """The body's `stream` is about the request that is described, so it is ignored."""

    def parse(body: Json) -> Prompt:
        return structs.replace(dialect.inbound.parse(body), stream=False)

    inbound = structs.replace(
        dialect.inbound, parse=parse, history=None, writer=lambda _: _DocumentWriter()
    )
    return structs.replace(dialect, inbound=inbound)


class _DocumentWriter(WholeWriter):
    def whole(self, frame: Frame, events: list[Event], bill: Bill) -> bytes:
        return codec.encode(frame.source)
