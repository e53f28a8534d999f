"""The store of responses, which lets a Responses client send only what is new, to any provider.

Each response is kept with its whole input, so it outlives the ones before it. Each output item is
kept under its own id too, for `item_reference`.
"""

import time

from msgspec import Raw, Struct

from gateway.accounts.principal import Principal
from gateway.core import codec
from gateway.core.conversation import Json, Message
from gateway.core.errors import RequestError, quoted
from gateway.core.gil import let_loop_run
from gateway.core.issuers import sealed_names, sealed_parts
from gateway.core.warnings import Warnings
from gateway.dialects.responses.items import is_reference
from gateway.store.blobs import RESPONSES, BlobStore

_KEPT = (
    f"One is kept for {RESPONSES.seconds // 86_400} days, or until newer ones fill its user's "
    f"share of {RESPONSES.share_bytes // 2**20} MiB."
)


class Referenced(Struct, frozen=True):
    """What a request refers to, as JSON that has not been parsed."""

    items: dict[int, bytes]  # by the position of the reference in the request's input
    previous: tuple[bytes, bytes] | None  # that response's input, and the response

    @property
    def texts(self) -> list[bytes]:
        return [*(self.previous or ()), *self.items.values()]

    def expand(self, items: list[Json]) -> list[Json]:
        """The earlier turns, then these items with each reference replaced by what it names."""
        earlier, began = [], time.monotonic()
        if self.previous:
            inputs, response = map(codec.decode, self.previous)
            earlier = inputs + response["output"]
        named = {at: codec.decode(text) for at, text in self.items.items()}
        let_loop_run(began)
        return earlier + [named.get(at, item) for at, item in enumerate(items)]


class ResponseStore:
    """One user's stored responses. They are read unparsed, as parsing one can be costly."""

    def __init__(self, blobs: BlobStore, principal: Principal) -> None:
        self._blobs = blobs
        self._user = principal.account_id
        self._prefix = f"{key} " if (key := principal.key.confined_to) else ""

    async def keep(
        self, response: Json, inputs: bytes, issuers: dict[str, str], warnings: Warnings
    ) -> str | None:
        """Gives the reason if it was not stored. `issuers` are of its sealed parts, by name."""
        name = response["id"]
        items = {f"item/{item['id']}": item for item in response["output"] if item.get("id")}
        values = {f"response/{name}": response, f"input/{name}": Raw(inputs)}
        values |= {f"issuer/{sealed}": issuer for sealed, issuer in issuers.items()}
        named = {self._prefix + key: value for key, value in (values | items).items()}
        return await self._blobs.put(RESPONSES, self._user, named, warnings)

    async def set_issuers(self, messages: list[Message]) -> bool:
        """Stored reasoning expires long before a response does. Gives whether any is known."""
        parts = [part for message in messages for part in sealed_parts(message)]
        names = [name for part in parts for name in sealed_names(part)]
        found = await self._get("issuer", names, RESPONSES.max_item_bytes) if names else {}
        for part in parts:
            if issuer := next(filter(None, map(found.get, sealed_names(part))), None):
                part.issuer = codec.decode(issuer)
        return bool(found)

    async def response(self, name: str) -> bytes:
        return await self._one("response", name)

    async def inputs(self, name: str) -> bytes:
        return await self._one("input", name)

    async def delete(self, name: str, item_ids: list[str]) -> None:
        items = [f"item/{item_id}" for item_id in item_ids]
        names = [f"response/{name}", f"input/{name}", *items]
        await self._blobs.delete(RESPONSES, self._user, [self._prefix + each for each in names])

    async def referenced(
        self, items: list[Json], previous: str | None, most_bytes: int
    ) -> Referenced:
        named = await self._named(items, most_bytes)
        return Referenced(named, await self._previous(previous) if previous else None)

    async def _previous(self, name: str) -> tuple[bytes, bytes]:
        try:
            return await self.inputs(name), await self.response(name)
        except RequestError as error:
            code, field = "previous_response_not_found", "previous_response_id"
            raise RequestError(400, code, error.message, param=field) from None

    async def _named(self, items: list[Json], most_bytes: int) -> dict[int, bytes]:
        wanted = {at: item["id"] for at, item in enumerate(items) if is_reference(item)}
        too_large = f"The items that `input` refers to are larger than {most_bytes} bytes."
        try:
            found = await self._get("item", list(wanted.values()), most_bytes)
        except RequestError:
            raise RequestError(413, "request_too_large", too_large, param="input") from None
        for at, name in wanted.items():
            if name not in found:
                message = f"There is no stored item {quoted(name)}. Send the item itself."
                raise RequestError(404, "item_not_found", message, param=f"input[{at}].id")
        if sum(len(found[name]) for name in wanted.values()) > most_bytes:
            raise RequestError(413, "request_too_large", too_large, param="input")
        return {at: found[name] for at, name in wanted.items()}

    async def _one(self, kind: str, name: str) -> bytes:
        if name not in (found := await self._get(kind, [name], RESPONSES.max_item_bytes)):
            message = f"There is no stored response {quoted(name)}. {_KEPT}"
            raise RequestError(404, "response_not_found", message)
        return found[name]

    async def _get(self, kind: str, names: list[str], most_bytes: int) -> dict[str, bytes]:
        keys = [f"{self._prefix}{kind}/{name}" for name in names]
        found = await self._blobs.get_encoded(RESPONSES, self._user, keys, most_bytes)
        return {name.partition("/")[2]: value for name, value in found.items()}
