"""One request's use of the prefix cache: what it takes from there, and what it leaves."""

from gateway.accounts.end_users import MAX_END_USER
from gateway.api.incoming import end_user_header
from gateway.core import json_size
from gateway.core.conversation import Json
from gateway.core.shares import MIB
from gateway.core.warnings import Warnings
from gateway.dialects.base import Body, Inbound
from gateway.dialects.prefixes import SEGMENT_BYTES, History, Prefix, decode_with_prefix
from gateway.handler.context import RequestContext
from gateway.handler.prefix_cache import prefix_key

MAX_BODY_BYTES = 4 * MIB  # a larger body is mostly attachments, and is not worth more copies
COPIES = 2  # beyond the body budget's: a segment is held as it was written, and as it is sent


class PrefixReuse:
    """It holds no body, since a request lets go of its own once that is parsed."""

    def __init__(
        self, context: RequestContext, inbound: Inbound, history: History, data: bytes
    ) -> None:
        self._cache, self._consumer = context.services.prefixes, context.principal.consumer
        self._scope = _scope(context)
        self._inbound, self._history, self._start = inbound, history, history.start_in(data)
        self._in_use, self._size = self._cache.in_use, COPIES * len(data)
        self._known = Prefix([])
        self._outgrown: str | None = None  # the key of a prefix that this request repeats whole
        self._left: tuple[str, Prefix] | None = None
        if found := self._cache.find(self._scope, memoryview(data)[self._start :]):
            key, prefix = found
            self._known = prefix.repeated_in(data, self._start)
            self._outgrown = key if self._known.count == prefix.count else None

    @classmethod
    def of(cls, context: RequestContext, inbound: Inbound, data: bytes) -> "PrefixReuse | None":
        """None if the body is to be read without the cache. Any other must be closed."""
        if not (inbound.history and SEGMENT_BYTES < len(data) <= MAX_BODY_BYTES):
            return None
        cache = context.services.prefixes
        cache.resize(context.services.config_store.snapshot.settings.prefix_cache_bytes)
        if not cache.may_keep(len(data)):
            return None
        has_room = cache.in_use.take(context.principal.consumer, COPIES * len(data))
        return cls(context, inbound, inbound.history, data) if has_room else None

    def is_large(self, data: bytes) -> bool:
        if len(data) > json_size.SMALL_BYTES:
            return True
        known, start = self._known, self._start
        marks = sum([segment.marks for segment in known.turns])
        return json_size.is_large([data[:start], data[start + known.length :]], marks)

    def decode(self, data: bytes, warnings: Warnings) -> tuple[Json, Prefix]:
        known, self._known = self._known, Prefix([])  # a request that waits for room holds none
        return decode_with_prefix(self._decode, data, self._start, self._history, known, warnings)

    def leave(self, prefix: Prefix, data: bytes) -> None:
        history = memoryview(data)[self._start :]
        self._left = prefix_key(self._scope, history, prefix.length), prefix

    def close(self) -> None:
        """Only now is the prefix kept, so that all that was worked out for it is counted."""
        self._in_use.release(self._consumer, self._size)
        if self._left:
            if self._outgrown:
                self._cache.delete(self._outgrown)
            self._cache.keep(*self._left, self._consumer)

    def _decode(self, data: bytes, warnings: Warnings) -> Json:
        return self._inbound.decode(Body(data), warnings)


def _scope(context: RequestContext) -> str:
    """The principal is still the service, if its end user is new or the body is not costly."""
    header = end_user_header(context.headers, context.snapshot.settings.end_user_headers)
    end_user = context.headers[header][:MAX_END_USER] if header else ""
    return repr((context.principal.account_id, end_user, context.path))
