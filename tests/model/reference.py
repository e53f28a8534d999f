"""The manual's rules for accounts, limits and packs, as plainly as they can be written.

Every figure is added up again from the list of calls. Money is in nano-dollars, and times are Unix
seconds. Nothing here may come from the gateway's own code.
"""

from calendar import monthrange
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from math import floor, inf

TIERS = ["light", "standard", "flagship"]  # each is also the name of its one model
PRICES = {"light": (137, 611), "standard": (1_003, 3_307), "flagship": (2_999, 15_013)}  # a token
PACK_WINDOWS = ("day", "week", "month", "period", "total")


@dataclass
class Limit:
    window: str
    unit: str
    amount: int
    then: str = "block"
    only: str | None = None  # the one model that it counts

    @property
    def to(self):
        return TIERS[TIERS.index(self.only) - 1] if self.only else "light"

    def binds(self, model):
        is_served_anyway = self.then == "downgrade" and TIERS.index(model) <= TIERS.index(self.to)
        return self.only in (None, model) and not is_served_anyway


@dataclass
class Plan:
    name: str
    markup: str
    limits: list


@dataclass(eq=False)
class Pack:
    id: str
    owner: "Account"
    unit: str
    amount: int
    expires: float = inf
    voided: bool = False
    used: int = 0


@dataclass(eq=False)
class Account:
    name: str
    made: date
    plan: Plan
    parent: "Account | None" = None
    own_anchor: date | None = None
    disabled: bool = False
    limits: list = field(default_factory=list)
    key_limits: list = field(default_factory=list)
    packs: list = field(default_factory=list)
    credits: list = field(default_factory=list)  # (time, window, amount)
    period_ends: set = field(default_factory=set)  # those that have passed
    anchor_changes: set = field(default_factory=set)  # a statement may close at these times too

    @property
    def chain(self):
        return [self, *(self.parent.chain if self.parent else ())]

    @property
    def anchor(self):
        return self.own_anchor or (self.parent.anchor if self.parent else self.made)


@dataclass
class Call:
    chain: list
    model: str
    tags: list
    packs: list  # those that were live when it began
    at: int = 0
    amounts: dict = field(default_factory=dict)
    paid: dict = field(default_factory=dict)  # by pack

    def from_packs(self, unit, owner=None):
        mine = (pack for pack in self.paid if owner in (None, pack.owner))
        return sum(self.paid[pack] for pack in mine if pack.unit == unit)


def amounts_of(account, model, input, output):
    cost = (input * PRICES[model][0] + output * PRICES[model][1]) * Fraction(account.plan.markup)
    return {"usd": floor(cost + Fraction(1, 2)), "tokens": input + output, "requests": 1}


class Books:
    def __init__(self, zone, now):
        self.zone, self.now, self.calls = zone, now, []

    @property
    def today(self):
        return datetime.fromtimestamp(self.now, self.zone).date()

    def midnight(self, day):
        return int(datetime.combine(day, time(), self.zone).timestamp())

    def window(self, name, account):
        """Its start and its end."""
        if name == "total":
            return 0, inf
        if name == "hour":
            start = self.now - datetime.fromtimestamp(self.now, self.zone).minute * 60
            return start - start % 60, start - start % 60 + 3600

        def is_first(day):
            renews = min(account.anchor.day, monthrange(day.year, day.month)[1])
            firsts = {"week": day.weekday() == 0, "month": day.day == 1, "day": True}
            return day.day == renews if name == "period" else firsts[name]

        start = next(day for n in range(32) if is_first(day := self.today - timedelta(n)))
        end = next(day for n in range(1, 33) if is_first(day := self.today + timedelta(n)))
        return self.midnight(start), self.midnight(end)

    def pass_time(self, until, accounts):
        for account in accounts:
            ahead = Books(self.zone, self.now)
            while (end := ahead.window("period", account)[1]) <= until:
                account.period_ends.add(end)
                ahead.now = end
        self.now = until

    def bounds(self, chain):
        """Each limit with its account, and whether it is the key's."""
        keys = [(chain[0], limit, True) for limit in chain[0].key_limits]
        return keys + [(a, limit, False) for a in chain for limit in a.plan.limits + a.limits]

    def ceiling(self, account, limit, of_key):
        if of_key or limit.only or limit.unit != "usd":
            return limit.amount
        start, _ = self.window(limit.window, account)
        given = (usd for at, name, usd in account.credits if name == limit.window and at >= start)
        return limit.amount + sum(given)

    def spent(self, account, limit, of_key):
        start, _ = self.window(limit.window, account)
        is_lifted = not of_key and limit.window in PACK_WINDOWS
        return sum(
            call.amounts[limit.unit] - is_lifted * call.from_packs(limit.unit, account)
            for call in self.calls
            if account in (call.chain[:1] if of_key else call.chain)
            and call.at >= start
            and limit.only in (None, call.model)
        )

    def room(self, *bound):
        return max(self.ceiling(*bound) - self.spent(*bound), 0)

    def status(self, pack):
        if pack.used == pack.amount:
            return "used_up"
        return "voided" if pack.voided else "expired" if self.now >= pack.expires else "live"

    def live(self, account):
        return [pack for pack in account.packs if self.status(pack) == "live"]

    def in_packs(self, account, limit, of_key):
        if of_key or limit.window not in PACK_WINDOWS:
            return 0
        return sum(
            pack.amount - pack.used for pack in self.live(account) if pack.unit == limit.unit
        )

    def passed(self, then, account, model, input, output):
        """The limits of one kind that such a call does not fit."""
        amounts = amounts_of(account, model, input, output)
        return [
            limit
            for bound in self.bounds(account.chain)
            if (limit := bound[1]).then == then
            and limit.binds(model)
            and amounts[limit.unit] > self.room(*bound) + self.in_packs(*bound)
        ]

    def begin(self, account, model, tags):
        packs = [pack for payer in account.chain for pack in self.live(payer)]
        return Call(account.chain, model, tags, packs)

    def settle(self, call, input, output):
        call.at, call.amounts = self.now, amounts_of(call.chain[0], call.model, input, output)
        for account, limit, of_key in self.bounds(call.chain):
            if of_key or limit.window not in PACK_WINDOWS or not limit.binds(call.model):
                continue
            past = call.amounts[limit.unit] - self.room(account, limit, of_key)
            for pack in sorted(call.packs, key=lambda pack: pack.expires):
                share = min(past - call.from_packs(limit.unit), pack.amount - pack.used)
                if pack.owner is account and pack.unit == limit.unit and share > 0:
                    call.paid[pack] = call.paid.get(pack, 0) + share
                    pack.used += share
        self.calls.append(call)
