"""`/v1/responses/{id}`: a caller's stored responses."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api.me import principal_of
from gateway.api.replies import allocation_of, encoded_reply, reply, scan_of, services_of
from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.errors import invalid
from gateway.pipeline.response_store import ResponseStore
from gateway.store.blobs import RESPONSES

MAX_PAGE = 100
USUAL_PAGE = 20


async def get_response(request: Request) -> Response:
    store, _ = await _open(request)
    if request.query_params.get("stream") == "true":
        raise invalid("stream", "is not supported for a stored response")
    return encoded_reply(await store.response(request.path_params["id"]))


async def delete_response(request: Request) -> Response:
    name, (store, user) = request.path_params["id"], await _open(request)
    data = await store.response(name)
    items = await scan_of(request, user, data)(
        lambda: [item.get("id") for item in codec.decode(data)["output"]]
    )
    await store.delete(name, items)
    return reply({"id": name, "object": "response", "deleted": True})


async def list_inputs(request: Request) -> Response:
    (store, user), query = await _open(request), request.query_params
    limit, order = query.get("limit", str(USUAL_PAGE)), query.get("order", "desc")
    if not (limit.isdecimal() and len(limit) < 5 and 1 <= int(limit) <= MAX_PAGE):
        raise invalid("limit", f"must be a whole number from 1 to {MAX_PAGE}")
    if order not in ("asc", "desc"):
        raise invalid("order", "must be asc or desc")
    data = await store.inputs(request.path_params["id"])
    page = partial(_page, data, order, query.get("after"), int(limit))
    return encoded_reply(await scan_of(request, user, data)(page))


def _page(data: bytes, order: str, after: str | None, limit: int) -> bytes:
    items = _listed(codec.decode(data))[:: 1 if order == "asc" else -1]
    if after:
        names = [item["id"] for item in items]
        if after not in names:
            raise invalid("after", "names no input item of this response")
        items = items[names.index(after) + 1 :]
    page = items[:limit]
    first, last = (page[0]["id"], page[-1]["id"]) if page else ("", "")
    ends = {"first_id": first, "last_id": last, "has_more": len(items) > len(page)}
    return codec.encode({"object": "list", "data": page} | ends)


def _listed(items: list[Json]) -> list[Json]:
    """Items in their long form, each with an id of its own to page by."""
    listed: dict[str, Json] = {}
    for at, written in enumerate(items):
        item = {"status": "completed"} | written | {"type": written.get("type") or "message"}
        if type(item.get("id")) is not str or item["id"] in listed:
            item["id"] = f"item_{at}"
        while item["id"] in listed:  # a client has sent back an id that was made here
            item["id"] += "_"
        if type(text := item.get("content")) is str:
            said: Json = {"type": "output_text", "annotations": [], "logprobs": []}
            part = said if item.get("role") == "assistant" else {"type": "input_text"}
            item["content"] = [part | {"text": text}]
        listed[item["id"]] = item
    return list(listed.values())


async def _open(request: Request) -> tuple[ResponseStore, str]:
    """The caller's store, once there is room for one item of it, and whose share that is."""
    principal = await principal_of(request)
    memory = allocation_of(request, *principal.consumer)
    await memory.wait_for(min(RESPONSES.max_item_bytes, memory.share))
    return ResponseStore(services_of(request).blobs, principal), memory.user


ROUTES = [
    Route("/v1/responses/{id}", get_response),
    Route("/v1/responses/{id}", delete_response, methods=["DELETE"]),
    Route("/v1/responses/{id}/input_items", list_inputs),
]
