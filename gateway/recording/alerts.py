"""Telling webhooks that a user is near a limit, was downgraded or was blocked.

A request only adds an alert to a list. Background jobs read balances, and queue and send messages.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from cachetools import LRUCache

from gateway.config.plans import Limit, resolve_limits
from gateway.config.snapshot import Snapshot, account_entry
from gateway.core import codec
from gateway.core.errors import StoreUnavailable
from gateway.core.periods import Period
from gateway.core.records import LedgerRow
from gateway.quota.allowance import AccountLimit, KeyLimits, allowance_of, user_limits
from gateway.quota.counters import Account, Counters
from gateway.recording.webhooks import Sender
from gateway.store.database import Database
from gateway.store.deliveries import Deliveries
from gateway.store.purses import Purses
from gateway.store.tables import Delivery

NEAR, DOWNGRADED, BLOCKED = "limit.near", "limit.downgraded", "limit.blocked"
NEAR_PERCENT = 80
MAX_PENDING = 20_000  # of each kind, between two runs of the background job
MAX_REMEMBERED = 50_000  # alerts that need not be offered to the queue again
AT_ONCE = 32
TRACE_SECONDS = 86_400  # a task has no end, and is taken to be over after this

_KEY = "/"  # before a key's id, which then is no account's

log = logging.getLogger(__name__)


class Alert(NamedTuple):
    """Equal alerts are sent once. A credit or a further pack makes a new one."""

    type: str
    account: Account
    limit: Limit
    ceiling: int
    period: Period
    pack: int = 0  # the number of the account's latest purchase, if packs pay past the limit

    @property
    def bound(self) -> AccountLimit:
        return AccountLimit(self.account, self.limit, self.ceiling, self.period)


class _Cause(NamedTuple):
    """The request that raised an alert, and the account's plan at that moment."""

    request_id: str
    plan: str | None


class Alerts:
    """Turns spend and refusals into webhook messages, and sends them."""

    def __init__(
        self,
        database: Database,
        counters: Counters,
        purses: Purses,
        snapshot: Callable[[], Snapshot],
    ) -> None:
        self.deliveries = Deliveries(database)
        self._sender = Sender()
        self._sending: dict[str, asyncio.Task[None]] = {}  # by webhook
        self._counters = counters
        self._purses = purses
        self._snapshot = snapshot
        self._spenders: dict[
            tuple[str, str], str
        ] = {}  # by account or key, and trace, a request's id
        self._raised: dict[Alert, _Cause] = {}
        self._queued: LRUCache[Alert, set[str]] = LRUCache(MAX_REMEMBERED)  # for which webhooks
        self._dropped = 0

    def row(self, row: LedgerRow) -> None:
        snapshot = self._snapshot()
        if not snapshot.webhooks:
            return
        keys = snapshot.entries["keys"]
        for spender in (*row.payers, _KEY + row.key_id):
            if user := account_entry(snapshot.entries, spender):
                limits = (*snapshot.plans[user.spec.plan].spec.limits, *user.spec.limits)
            else:
                key = keys.get(row.key_id) if spender.startswith(_KEY) else None
                limits = key.spec.limits if key else ()
            by_task = any(limit.window == "trace" for limit in limits)
            trace = (row.trace_id or row.request_id) if by_task else ""
            if limits and self._has_room(len(self._spenders)):
                self._spenders[spender, trace] = row.request_id

    def add(self, type: str, bound: AccountLimit, request_id: str) -> None:
        packs = self._snapshot().packs.get(bound.account.id)
        pack = packs.latest if packs and bound.prepaid and type != NEAR else 0
        alert = Alert(type, bound.account, bound.limit, bound.ceiling, bound.period, pack)
        is_new = self._snapshot().webhooks.keys() - self._queued.get(alert, ())
        if is_new and self._has_room(len(self._raised)):
            spec = self._snapshot().account(bound.account.id)
            self._raised.setdefault(alert, _Cause(request_id, spec.plan if spec else None))

    async def queue(self) -> None:
        """One call at a time. If it fails, the alerts wait for the next."""
        if self._dropped:
            log.error("Webhooks are behind, and may miss %d alerts.", self._dropped)
            self._dropped = 0
        await self._check_spenders()
        snapshot, raised = self._snapshot(), dict(self._raised)
        messages = []
        for alert in sorted(raised, key=lambda alert: alert.type != NEAR):
            [spent] = await self._covered([alert.bound], snapshot, time.time())
            messages += _messages(alert, spent, raised[alert], snapshot)
        if messages:
            await self.deliveries.add(messages)
        for alert in raised:
            self._queued[alert] = set(snapshot.webhooks)
            del self._raised[alert]

    async def send(self) -> None:
        """Each webhook has a task of its own, so that one that hangs delays no other."""
        ended = [self._sending.pop(name) for name, task in [*self._sending.items()] if task.done()]
        for webhook in self._snapshot().webhooks.keys() - self._sending.keys():
            self._sending[webhook] = asyncio.create_task(self._send_due(webhook))
        await asyncio.gather(*ended)  # raises what they raised, for the background job to log

    async def close(self) -> None:
        for task in self._sending.values():
            task.cancel()
        await asyncio.gather(*self._sending.values(), return_exceptions=True)
        await self._sender.close()

    async def _send_due(self, webhook: str) -> None:
        async def deliver(message: Delivery, url: str, secret: str) -> None:
            error = await self._sender.send(url, secret, message.message_id, message.body)
            await self.deliveries.record_attempt(message, error)

        while (address := self._snapshot().webhooks.get(webhook)) and (
            due := await self.deliveries.take(webhook, AT_ONCE)
        ):
            await asyncio.gather(*(deliver(message, *address) for message in due))

    async def _check_spenders(self) -> None:
        for at, (spender, request_id) in enumerate(list(self._spenders.items()), 1):
            if at % AT_ONCE == 0:
                await asyncio.sleep(0)  # counters in memory never yield
            del self._spenders[spender]  # first, so that a row that comes meanwhile is seen
            try:
                await self._check(*spender, request_id)
            except StoreUnavailable:
                self._spenders.setdefault(spender, request_id)
                raise

    async def _check(self, spender: str, trace: str, request_id: str) -> None:
        snapshot, now = self._snapshot(), time.time()
        if bounds := _limits_of(spender, trace, snapshot, now):
            for bound, spent in zip(
                bounds, await self._covered(bounds, snapshot, now), strict=True
            ):
                if spent * 100 >= bound.ceiling * NEAR_PERCENT > 0:
                    self.add(NEAR, bound, request_id)

    async def _covered(
        self, bounds: list[AccountLimit], snapshot: Snapshot, now: float
    ) -> list[int]:
        bounds = await self._purses.current(bounds, snapshot, now)
        checks = [bound.check() for bound in bounds]
        used = (await self._counters.peek(checks, snapshot.calendar.periods(now))).used
        return [bound.covered(spent) for bound, (spent, _) in zip(bounds, used, strict=True)]

    def _has_room(self, pending: int) -> bool:
        self._dropped += pending >= MAX_PENDING
        return pending < MAX_PENDING


def _limits_of(spender: str, trace: str, snapshot: Snapshot, now: float) -> list[AccountLimit]:
    if user := account_entry(snapshot.entries, spender):
        return user_limits(snapshot, user, trace, now)
    key = snapshot.entries["keys"].get(spender[1:]) if spender.startswith(_KEY) else None
    if key and (holder := snapshot.entries["users"].get(key.spec.user)):
        limits = KeyLimits(key.name, holder.account_id, resolve_limits(key.spec.limits))
        return allowance_of([], trace, snapshot, now, limits).bounds
    return []


def _message_id(webhook: str, alert: Alert) -> str:
    """It must stay the same across releases, or an upgrade would send each alert again."""
    account = alert.account[: 3 if alert.account.key else 2]
    same = [alert.type, account, alert.limit, alert.ceiling, alert.period]
    if alert.limit.currency:  # as written, and its credits: a new rate makes no new limit
        same[2:4] = (str(alert.limit), alert.limit.to_rank), alert.ceiling - alert.limit.amount
    same += [alert.pack] if alert.pack else []
    return f"msg_{hashlib.sha256(codec.encode([webhook, same])).hexdigest()[:32]}"


def _messages(alert: Alert, spent: int, cause: _Cause, snapshot: Snapshot) -> list[Delivery]:
    user, trace = alert.account.name, alert.account.trace
    end = alert.period.end
    data = {
        "user": user,
        "plan": cause.plan,
        **alert.bound.figures(spent),
        "resets_at": end and datetime.fromtimestamp(end, UTC),
        "trace_id": trace,
        "request_id": cause.request_id,
    }
    body = {"type": alert.type, "timestamp": datetime.now(UTC), "data": data}
    return [
        Delivery(
            message_id=_message_id(webhook, alert),
            webhook=webhook,
            user=user,
            body=codec.encode_text(body),
            due_at=int(time.time()),
            period_end=int(time.time()) + TRACE_SECONDS if trace else end,
        )
        for webhook in snapshot.webhooks
    ]
