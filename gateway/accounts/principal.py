"""Who is calling, and who pays."""

from datetime import UTC, datetime
from functools import cached_property

from msgspec import Struct

from gateway.config.account_specs import KeySpec, PlanSpec
from gateway.config.entries import Entry
from gateway.config.plans import Plan, nearest_currency, resolve_limits, resolve_plan
from gateway.config.snapshot import Entries, Snapshot, account_entry
from gateway.core.account_ids import OPERATOR, UNSTORED, account_id, split_id
from gateway.core.errors import RequestError, quoted
from gateway.core.money import Currency
from gateway.core.shares import Consumer
from gateway.quota.allowance import Allowance, KeyLimits, allowance_of
from gateway.quota.paying import known_text
from gateway.quota.purse import has_purse
from gateway.routing.requirements import Access


class Principal(Struct, dict=True):
    """A key, the user that it bills, and the chain of accounts whose limits apply."""

    key_id: str
    key: KeySpec
    user: str  # the name of who is billed
    owner: str | None
    plan: Plan
    payers: list[tuple[str, Plan]]  # by account id: the user, then each ancestor
    access: Access
    generation: int = 0
    owner_generation: int = 0
    ancestors: str | None = None  # as a ledger row has them
    key_limits: KeyLimits | None = None
    disabled: str | None = None  # the name of the user or ancestor who is
    has_rate_limit: bool = False
    packs_known: str | None = None  # as a ledger row has it
    purses: tuple[str, ...] = ()  # the payers with packs, or with a limit in a currency
    currency: Currency | None = None
    _allowance: Allowance | None = None

    @cached_property
    def account_id(self) -> str:
        """What the user's stored state belongs to."""
        return self.payers[0][0]

    @cached_property
    def owner_id(self) -> str | None:
        return account_id(self.owner, self.owner_generation) if self.owner else None

    def enabled(self) -> "Principal":
        """Raises if the user, or one above them, is disabled."""
        if self.disabled is None:
            return self
        above = "" if self.disabled == self.user else f", which {quoted(self.user)} is under,"
        message = f"The account {quoted(self.disabled)}{above} is disabled."
        raise RequestError(403, "user_disabled", message)

    def entry_in(self, entries: Entries) -> Entry:
        """Raises if the user was removed during this request, even if another now has the name."""
        if entry := account_entry(entries, self.account_id):
            return entry
        raise RequestError(401, "invalid_api_key", "This API key is not valid.")

    @cached_property
    def consumer(self) -> Consumer:
        """Whose share of a store or a queue the request uses."""
        return Consumer(self.tenant, self.user)

    @cached_property
    def consumer_ids(self) -> Consumer:
        """The consumer by account ids, for state that must not pass to a reused name."""
        return Consumer(self.tenant_id, self.account_id)

    @cached_property
    def tenant(self) -> str:
        """The name of the account at the top of the user's tree."""
        return split_id(self.tenant_id)[0]

    @cached_property
    def tenant_id(self) -> str:
        """Whose failures count together: the account at the top, with all below it."""
        return self.payers[-1][0]

    def allowance(self, snapshot: Snapshot, trace: str, now: float) -> Allowance:
        """The same until the minute turns, unless a limit is on each agent task."""
        known = self._allowance
        if known and known.periods is snapshot.calendar.periods(now):
            return known
        fresh = allowance_of(self.payers, trace, snapshot, now, self.key_limits)
        self._allowance = None if any(account.trace for account in fresh.accounts) else fresh
        return fresh


def on_behalf_of(snapshot: Snapshot, user: str | None) -> Principal:
    """The operator, as one of their users or as nobody, whom no plan limits."""
    key = KeySpec(user=user or OPERATOR, digest="", created_at=datetime.now(UTC))
    if user:
        return principal_for(snapshot, OPERATOR, key, snapshot.entries["users"][user])
    plan = resolve_plan(OPERATOR, PlanSpec())
    return Principal(
        OPERATOR, key, OPERATOR, None, plan, [(OPERATOR, plan)], Access(plan, None, {})
    )


def consumer_of(snapshot: Snapshot, account_id: str) -> Consumer:
    """Whose share an account's stored state counts against."""
    name, _ = split_id(account_id)
    user = snapshot.entries["users"].get(name)
    above = snapshot.tree.ancestors(user) if user else []
    return Consumer(above[-1].name if above else name, name)


def principal_for(snapshot: Snapshot, key_id: str, key: KeySpec, user: Entry) -> Principal:
    plan, owner = snapshot.plans[user.spec.plan], snapshot.tree.owner(user)
    service, above = snapshot.entries["users"].get(owner or ""), snapshot.tree.ancestors(user)
    payers = [(each.account_id, snapshot.plans[each.spec.plan]) for each in (user, *above)]
    ancestors = None if above in ([], [service]) else "\n".join(each.account_id for each in above)
    has_own = plan.spec.own_keys and user.generation != UNSTORED and not key.confined_to
    own_models = snapshot.own_models.get(user.name, {}) if has_own else {}
    if own_models and not plan.spec.own_base_urls:
        own_models = {n: m for n, m in own_models.items() if not m.provider.spec.base_url}
    access = Access(plan, key.models, own_models)
    generations = user.generation, service.generation if service else 0
    principal = Principal(
        key_id, key, user.name, owner, plan, payers, access, *generations, ancestors
    )
    principal.disabled = next((each.name for each in (user, *above) if each.spec.disabled), None)
    own = [*key.limits, *(limit for each in (user, *above) for limit in each.spec.limits)]
    limits = [*resolve_limits(own), *(limit for _, each in payers for limit in each.limits)]
    principal.has_rate_limit = any(limit.is_rate_limit for limit in limits)
    principal.packs_known = known_text(snapshot.packs, [account for account, _ in payers])
    principal.purses = tuple(
        payer for payer, each in payers if has_purse(payer, each.limits, snapshot)
    )
    principal.currency = nearest_currency(each for _, each in payers)
    if key.limits:
        holder = service if service and key.user == service.name else user
        principal.key_limits = KeyLimits(key_id, holder.account_id, resolve_limits(key.limits))
    return principal
