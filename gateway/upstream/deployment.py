"""A model's id at one provider, and its health as this process has seen it.

A tenant is a user, or a service with all its end users. A failure that a prompt can cause counts
against its user alone, then against a service once several of its end users see it, and against
everyone once several tenants do. One that no prompt can cause, such as no connection or a refused
key, counts for everyone at once.
"""

import logging
import time
from collections.abc import Awaitable, Collection
from statistics import median_low

from cachetools import LRUCache

from gateway.config.models import Provider
from gateway.core.sessions import affinity
from gateway.core.shares import Consumer
from gateway.upstream.auth import AUTH_METHODS
from gateway.upstream.auth.sign_in import REFUSAL_SECONDS, SignIn
from gateway.upstream.breaker import Breaker, ConnectionBreaker, SharedBreaker
from gateway.upstream.cooldowns import Cooldown, Cooldowns
from gateway.upstream.failures import Failure
from gateway.upstream.last_calls import LastCalls
from gateway.upstream.limiter import ConcurrencyLimiter
from gateway.upstream.transport import UpstreamRequest
from gateway.upstream.unpaid import ServiceBudget, UnpaidBudget

THROTTLED_COOLDOWN = 5  # seconds, where the provider names no wait
REFUSED_COOLDOWN = 300  # for a key that is invalid or out of credit
RETRY_BUDGET = 20  # retries; each call earns back a fifth of one
TIMING_SECONDS = 300  # then a timing is forgotten, or one slow call would exclude a model for good
MIN_TIMED_TENANTS, MAX_TIMED_TENANTS = 3, 9  # for the median that other tenants use
MAX_TENANTS = 10_000
MAX_END_USERS = 10_000

log = logging.getLogger(__name__)


class SharedProvider:
    """What a provider's deployments share: its keys, `Auth`, concurrency limit and address."""

    def __init__(self, config: Provider, limiter: ConcurrencyLimiter) -> None:
        self.config = config
        self.keys = config.keys or ("",)
        self.limiter = limiter
        self.auth = AUTH_METHODS[config.auth](config)
        self.refused_keys = Cooldowns()
        self.connections = ConnectionBreaker()


class _User:
    """One user's or end user's health at one deployment."""

    __slots__ = ("breaker", "retries", "unpaid")

    def __init__(self) -> None:
        self.breaker = Breaker()
        self.unpaid = UnpaidBudget()
        self.retries = float(RETRY_BUDGET)


class _Service:
    """The health of a service's end users together, at one deployment."""

    __slots__ = ("shared", "unpaid")

    def __init__(self) -> None:
        self.shared = SharedBreaker()
        self.unpaid = ServiceBudget()


class _Tenant:
    """One tenant's health at one deployment."""

    __slots__ = ("latency", "service", "timed_at", "user")

    def __init__(self) -> None:
        self.user = _User()  # for its calls that name no end user
        self.service: _Service | None = None  # from the first call of an end user
        self.latency = 0.0
        self.timed_at = -float(TIMING_SECONDS)


class Deployment:
    """One place that serves a model, with its breakers, throttled keys and latency.

    Keys are named by their position in the provider's list.
    """

    def __init__(self, provider: SharedProvider, upstream: str) -> None:
        self.provider = provider
        self.calls = LastCalls()
        self._name = f"{upstream} at {provider.config.id}"
        self._shared = SharedBreaker()
        self._throttled_keys = Cooldowns()  # providers throttle each model separately
        self._tenants: LRUCache[str, _Tenant] = LRUCache(MAX_TENANTS)
        # Separate, so that invented names cannot evict a tenant and so renew its budget.
        self._end_users: LRUCache[Consumer, _User] = LRUCache(MAX_END_USERS)
        self._timings: dict[str, tuple[float, float]] = {}  # seconds to output, and as of when
        self._tenant_open_until = 0.0  # of the last tenant to fail, if nobody has succeeded since
        self._turn = 0

    @property
    def is_open(self) -> bool:
        """Whether a breaker is open, and no call has succeeded since it opened."""
        return time.monotonic() < max(self.open_to_all_until(), self._tenant_open_until)

    def cooling_keys(self) -> set[int]:
        """Those in a cooldown, with no success since it began."""
        now, both = time.monotonic(), (self.provider.refused_keys, self._throttled_keys)
        keys = range(len(self.provider.config.keys))
        return {key for key in keys if any(each.is_cooling(key, now) for each in both)}

    def is_healthy(self, consumer: Consumer) -> bool:
        skipped = self._why_skipped(consumer, time.monotonic())
        return not skipped and bool(self.available_keys(consumer.tenant))

    def available_keys(self, tenant: str) -> Collection[int]:
        keys = range(len(self.provider.keys))
        if not (self.provider.refused_keys.used or self._throttled_keys.used):
            return keys
        now = time.monotonic()
        return [key for key in keys if self._cooldown(key, tenant).ends <= now]

    def latency(self, tenant: str) -> float:
        """The tenant's own, or else the median of others'. With neither it is 0, to be timed."""
        oldest, own = time.monotonic() - TIMING_SECONDS, self._tenants.get(tenant)
        if own and own.timed_at > oldest:
            return own.latency
        recent = [seconds for seconds, timed_at in self._timings.values() if timed_at > oldest]
        return median_low(recent) if len(recent) >= MIN_TIMED_TENANTS else 0

    def may_retry(self, consumer: Consumer) -> bool:
        """A budget, so that retries cannot multiply the load on a provider that is down."""
        own, _ = self._health_of(consumer)
        if own.retries < 1 or self._why_skipped(consumer, time.monotonic()):
            return False
        own.retries -= 1
        return True

    async def lease(
        self, consumer: Consumer, max_wait: float, tried_keys: Collection[int], session: str | None
    ) -> "Lease":
        """Wait for a place and pick a key. Raises Failure if no call should be made now."""
        limiter = self.provider.limiter
        await limiter.enter(consumer, self.provider.config.spec.max_queue, max_wait)
        try:
            return Lease(self, consumer, self.begin(consumer, tried_keys, session))
        except Failure:
            limiter.leave()
            raise

    def begin(
        self, consumer: Consumer, tried_keys: Collection[int] = (), session: str | None = None
    ) -> int:
        """The key for a call. Raises Failure if no call should be made now.

        A session stays on one key while that works, since each may have its own prompt cache.
        Other calls take the keys in turn.
        """
        now = time.monotonic()
        if failure := self._why_skipped(consumer, now):
            raise failure
        key = self._pick_key(consumer.tenant, tried_keys, session, now)
        own, service = self._health_of(consumer)
        self.provider.connections.begin(now)
        self._shared.begin(consumer.tenant, now)
        if service:
            service.shared.begin(consumer.user, now)
        own.breaker.begin(now)
        own.retries = min(own.retries + 0.2, RETRY_BUDGET)
        return key

    def succeeded(self, consumer: Consumer, key: int, seconds_to_output: float) -> None:
        own, service = self._health_of(consumer)
        self.calls.succeeded()
        own.breaker.reset()
        if service:
            service.shared.reset()
        self._shared.reset()
        self._tenant_open_until = 0.0
        self.provider.refused_keys.end(key, consumer.tenant)
        self._throttled_keys.end(key, consumer.tenant)
        self._record_latency(consumer.tenant, seconds_to_output)

    def failed(self, consumer: Consumer, key: int, failure: Failure) -> None:
        now, tenant = time.monotonic(), consumer.tenant
        own, service = self._health_of(consumer)
        self.calls.failed(failure)
        if failure.blames_key:
            self._start_cooldown(tenant, key, failure, now)
        elif not (failure.blames_request or failure.kind == "stale_connection"):
            timed = self._tenant(tenant)
            timed.latency, timed.timed_at = self.latency(tenant) + 1, now

        if failure.kind == "unreachable":
            if self.provider.connections.failed(now):
                log.warning(
                    "Provider %s cannot be reached: its breaker is open.", self.provider.config.id
                )
        elif failure.blames_provider:
            if own.breaker.failed(now):
                log.warning("%s keeps failing for one user: their breaker is open.", self._name)
            if service and service.shared.failed(consumer.user, now):
                log.warning("%s keeps failing for one service: its breaker is open.", self._name)
            if self._shared.failed(tenant, now):
                log.warning("%s keeps failing for several users: its breaker is open.", self._name)
            service_until = service.shared.breaker.open_until if service else 0
            self._tenant_open_until = max(
                self._tenant_open_until, own.breaker.open_until, service_until
            )
        else:  # this says nothing of an outage, so the next call may probe at once
            own.breaker.allow_probe()
            if service:
                service.shared.breaker.allow_probe()
            self._shared.breaker.allow_probe()
            self.provider.connections.allow_probe()

    def settled(self, consumer: Consumer, cost: int, paid: bool) -> None:
        """Count what a call cost the operator, and whether the user was charged for it."""
        if self.provider.config.owner or not cost:
            return
        now = time.monotonic()
        own, service = self._health_of(consumer)
        is_outage = now < self._shared.breaker.open_until
        if paid:
            own.unpaid.earn(cost)
            if service:
                service.unpaid.budget.earn(cost)
        elif not is_outage:
            if own.unpaid.spend(cost, now):
                log.warning("%s is paused for a user who is past the unpaid budget.", self._name)
            if service and service.unpaid.spend(consumer.user, cost, now):
                log.warning(
                    "%s is paused for a service that is past the unpaid budget.", self._name
                )

    def _record_latency(self, tenant: str, seconds_to_output: float) -> None:
        now, own = time.monotonic(), self._tenant(tenant)
        usual = own.latency if now - own.timed_at < TIMING_SECONDS else seconds_to_output
        own.latency, own.timed_at = 0.8 * usual + 0.2 * seconds_to_output, now
        self._timings.pop(tenant, None)  # so that it becomes the newest
        self._timings[tenant] = own.latency, now
        if len(self._timings) > MAX_TIMED_TENANTS:
            del self._timings[next(iter(self._timings))]

    def _health_of(self, consumer: Consumer) -> tuple[_User, _Service | None]:
        tenant = self._tenant(consumer.tenant)
        if consumer.user == consumer.tenant:
            return tenant.user, None
        tenant.service = tenant.service or _Service()
        own = self._end_users.get(consumer) or self._end_users.setdefault(consumer, _User())
        return own, tenant.service

    def _tenant(self, tenant: str) -> _Tenant:
        try:
            return self._tenants[tenant]
        except KeyError:
            return self._tenants.setdefault(tenant, _Tenant())

    def open_to_all_until(self) -> float:
        return max(self.provider.connections.open_until, self._shared.breaker.open_until)

    def _why_skipped(self, consumer: Consumer, now: float) -> Failure | None:
        open_until = self.open_to_all_until()
        if tenant := self._tenants.get(consumer.tenant):
            is_end_user = consumer.user != consumer.tenant
            if own := self._end_users.get(consumer) if is_end_user else tenant.user:
                if now < own.unpaid.paused_until:
                    return _paused("your", own.unpaid.paused_until - now)
                open_until = max(open_until, own.breaker.open_until)
            if is_end_user and (service := tenant.service):
                if now < service.unpaid.budget.paused_until:
                    return _paused("your service's", service.unpaid.budget.paused_until - now)
                open_until = max(open_until, service.shared.breaker.open_until)
        if now < open_until:
            return Failure("skipped", "it keeps failing", open_until - now)
        return None

    def _pick_key(
        self, tenant: str, tried_keys: Collection[int], session: str | None, now: float
    ) -> int:
        if available := self.available_keys(tenant):
            keys = [key for key in available if key not in tried_keys] or list(available)
            if session and len(keys) > 1:
                return max(keys, key=lambda key: affinity(session, self.provider.keys[key]))
            self._turn += 1
            return keys[self._turn % len(keys)]
        # With every key in cooldown, one is tried anyway, unless the provider asked for the wait.
        cooldowns = [self._cooldown(key, tenant) for key in range(len(self.provider.keys))]
        soonest = min(cooldowns, key=lambda each: (max(each.retry_at, now), each.ends))
        if soonest.retry_at > now:
            raise Failure("throttled", "it asked us to wait", soonest.retry_at - now)
        return cooldowns.index(soonest)

    def _cooldown(self, key: int, tenant: str) -> Cooldown:
        refused = self.provider.refused_keys.of(key, tenant)
        throttled = self._throttled_keys.of(key, tenant)
        return Cooldown(max(refused.ends, throttled.ends), throttled.retry_at)

    def _start_cooldown(self, tenant: str, key: int, failure: Failure, now: float) -> None:
        if failure.kind == "throttled":
            wait = failure.retry_after or 0
            cooldown = Cooldown(now + (wait or THROTTLED_COOLDOWN), now + wait)
            self._throttled_keys.start(key, tenant, cooldown, now)
        elif not failure.status_blames_key:
            self.provider.refused_keys.start(key, tenant, Cooldown(now + REFUSED_COOLDOWN), now)
        elif failure.kind == "bad_key" and isinstance(self.provider.auth, SignIn):
            self.provider.auth.refused()
            self.provider.refused_keys.start_shared(key, Cooldown(now + REFUSAL_SECONDS))
        else:
            self.provider.refused_keys.start_shared(key, Cooldown(now + REFUSED_COOLDOWN))


def _paused(whose: str, wait: float) -> Failure:
    cause = f"{whose} failed calls are past their unpaid budget; wait {wait + 1:.0f} s"
    return Failure("skipped", cause, wait)


class Lease:
    """One call's place in its provider's concurrency limit, and the key that it uses."""

    def __init__(self, deployment: Deployment, consumer: Consumer, key_index: int) -> None:
        self.key_index = key_index
        self.key = deployment.provider.keys[key_index]
        self._deployment = deployment
        self._consumer = consumer
        self._released = False

    def authenticate(self, request: UpstreamRequest, key_header: str) -> Awaitable[UpstreamRequest]:
        return self._deployment.provider.auth.authenticate(request, self.key, key_header)

    def responded(self) -> None:
        """The provider can be reached, whatever its response says."""
        self._deployment.provider.connections.reset()

    def succeeded(self, seconds_to_output: float) -> None:
        self._deployment.succeeded(self._consumer, self.key_index, seconds_to_output)

    def failed(self, failure: Failure) -> None:
        self._deployment.failed(self._consumer, self.key_index, failure)

    def release(self) -> None:
        if not self._released:
            self._released = True
            self._deployment.provider.limiter.leave()
