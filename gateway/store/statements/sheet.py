"""A statement as it is stored, and adding usage to it."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from gateway.core.draws import Draw

MAX_LINES = 1_000  # of models, of tags and of packs
MAX_OWN_LINES = 250  # of models or tags that one user's calls may add, so that members share
OTHER = "\n"  # the line of all that got none of its own; no name holds this


class Sums(NamedTuple):
    """Money is in billionths: of a dollar, but for the two amounts."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    counted_tokens: int = 0
    cost: int = 0
    pack_cost: int = 0
    pack_tokens: int = 0
    amount: int = 0  # `cost` and `pack_cost` in the rows' currency, each at the rate of its time
    pack_amount: int = 0


Line = dict[str, Sequence[int]]  # Sums, by the rows' currency; that of dollars is empty


class Usage(Struct):
    """Ledger rows that are alike, added up."""

    day: str
    payers: list[str]  # account ids: the user's, then each ancestor's
    model: str
    sums: Sums
    tags: str = ""
    currency: str = ""
    draws: list[Draw] = []
    plan: str | None = None  # for a time of which the audit log is not read


class Lines(Struct, omit_defaults=True):
    """A statement's usage by one kind of name. Every row is in exactly one line."""

    named: dict[str, Line] = {}
    own: int = 0  # how many were added for the account's own calls

    def add(self, name: str, usage: Usage, is_own: bool, may_add: bool) -> bool:
        """Gives whether the name has a line, and so may have one in the statements above."""
        if name and name not in self.named:
            count = len(self.named) - ("" in self.named) - (OTHER in self.named)
            if may_add and count < MAX_LINES and (not is_own or self.own < MAX_OWN_LINES):
                self.own += is_own
            else:
                name = OTHER
        add_to(self.named.setdefault(name, {}), usage)
        return name != OTHER


class Sheet(Struct, omit_defaults=True):
    """One statement, but for its members' lines, which have no bound and so a table."""

    account: str
    number: int  # from 1
    start: str  # a day, as the ledger's rows have it
    end: str  # the first day of the next
    starts_at: int  # microseconds since the epoch, as is `ends_at`
    anchor: int  # the day of the month
    plan: str | None
    first_used: str | None = None  # a day
    total: Line = {}
    own: Line = {}  # the account's own calls
    models: Lines | None = None
    tags: Lines | None = None
    packs: dict[str, tuple[int, int]] = {}  # dollars and tokens; OTHER has other accounts' packs
    # These are set as it closes.
    ends_at: int | None = None
    currency: str | None = None
    rate: int = 0

    @property
    def is_closed(self) -> bool:
        return self.ends_at is not None

    def add(self, usage: Usage, may_add: tuple[bool, bool]) -> tuple[bool, bool]:
        """Gives whether the model and the tags have lines of their own."""
        is_own = self.account == usage.payers[0]
        self.first_used = min(self.first_used or usage.day, usage.day)
        add_to(self.total, usage)
        if is_own:
            add_to(self.own, usage)
            self.plan = usage.plan or self.plan
        for draw in usage.draws:
            has_line = draw.pack in self.packs or len(self.packs) < MAX_LINES
            name = draw.pack if has_line and draw.account == self.account else OTHER
            usd, tokens = self.packs.get(name, (0, 0))
            self.packs[name] = usd + draw.usd, tokens + draw.tokens
        self.models, self.tags = self.models or Lines(), self.tags or Lines()
        return (
            self.models.add(usage.model, usage, is_own, may_add[0]),
            self.tags.add(usage.tags, usage, is_own, may_add[1]),
        )


def add_to(line: Line, usage: Usage) -> None:
    add_sums(line, usage.currency, usage.sums)


def add_sums(line: Line, currency: str, sums: Sequence[int]) -> None:
    known = line.get(currency)
    line[currency] = tuple(map(int.__add__, known, sums)) if known else sums
