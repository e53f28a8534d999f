"""`/v1/me`: who a key belongs to, and their plan and spend, and every limit that applies."""

import time

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from catalog.schema import TIERS
from gateway.accounts.end_users import as_end_user
from gateway.accounts.keys import authenticate
from gateway.accounts.principal import Principal
from gateway.api.incoming import end_user_header, headers_of
from gateway.api.pack_views import live_packs
from gateway.api.replies import reply, services_of, timestamp
from gateway.config.snapshot import account_entry
from gateway.core.conversation import Json
from gateway.core.money import format_usd
from gateway.core.periods import Window
from gateway.handler.services import Services
from gateway.quota.allowance import AccountLimit, allowance_of, anchor_of
from gateway.quota.counters import USD, Account, Check

_SPANS: tuple[Window, ...] = ("day", "week", "month", "total")


async def principal_of(request: Request, create: bool = False) -> Principal:
    """`create` stores an end user who is named for the first time."""
    config_store = services_of(request).config_store
    configured = config_store.snapshot.settings.end_user_headers
    headers = headers_of(request.scope, configured)
    principal = authenticate(config_store.snapshot, headers)
    if principal.key.service and (header := end_user_header(headers, configured)):
        return await as_end_user(config_store, principal, headers[header], create)
    return principal


async def get_me(request: Request) -> Response:
    return reply(await quota_report(services_of(request), await principal_of(request)))


async def quota_report(services: Services, principal: Principal) -> Json:
    """The key's limits, then the user's, then each ancestor's."""
    snapshot, trace, now = services.config_store.snapshot, "", time.time()
    allowance = allowance_of(principal.payers, trace, snapshot, now, principal.key_limits)
    user, account = (
        account_entry(snapshot.entries, principal.account_id),
        Account(principal.account_id),
    )
    period = snapshot.calendar.billing_period(anchor_of(snapshot, user, now), now)
    bounds = await services.purses.current(allowance.bounds, snapshot, now)
    packs = await live_packs(services.purses, [each for each, _ in principal.payers], snapshot, now)
    checks = [bound.check() for bound in bounds]
    checks += [Check(account, span, USD, USD, 0, 0) for span in _SPANS]
    spent = [each for each, _ in (await services.counters.peek(checks, allowance.periods)).used]
    spend = zip(_SPANS, spent[-len(_SPANS) :], strict=True)
    return {
        "user": principal.user,
        "plan": principal.plan.name,
        "max_tier": principal.plan.spec.max_tier,
        "self_service": principal.plan.spec.self_service,
        "timezone": snapshot.settings.timezone,
        "period": {"start": timestamp(period.start), "end": timestamp(period.end or 0)},
        "limits": list(map(_limit_report, bounds, spent)),
        "packs": packs,
        "spend_usd": {span: format_usd(amount) for span, amount in spend},
    }


def _limit_report(bound: AccountLimit, spent: int) -> Json:
    limit, end = bound.limit, bound.period.end
    return {
        "account": bound.account.name,
        **bound.figures(bound.covered(spent)),
        "to": None if limit.to_rank is None else TIERS[limit.to_rank],
        "in_packs": limit.show(bound.prepaid.left if bound.prepaid else 0),
        "resets_at": end and timestamp(end),
    }


ROUTES = [Route("/v1/me", get_me)]
