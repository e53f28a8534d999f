"""`/v1/me/packs`: every pack that a user has had, and none of an account above or below."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.api.me import principal_of
from gateway.api.own_usage import NewestFirstQuery
from gateway.api.pack_views import pack_view
from gateway.api.replies import reply, services_of
from gateway.config.problems import validated
from gateway.store.packs import used_by_pack


async def list_packs(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    query = validated(NewestFirstQuery, dict(request.query_params))
    snapshot, account = services.config_store.snapshot, principal.account_id
    if not (held := snapshot.packs.get(account)):
        return reply({"data": [], "next": None})
    async with services.reports.turn(principal.consumer):
        by_number = {pack.spec.created_in: pack for pack in held.by_id.values()}
        numbers = sorted((n for n in by_number if not query.after or n < query.after), reverse=True)
        used = await services.database.read(
            lambda connection: used_by_pack(connection, account, snapshot.calendar)
        )
    page = [by_number[number] for number in numbers[: query.limit]]
    return reply(
        {
            "data": [pack_view(pack, used[pack.id]) for pack in page],
            "next": numbers[query.limit - 1] if numbers[query.limit :] else None,
        }
    )


ROUTES = [Route("/v1/me/packs", list_packs)]
