"""The tables, as sqlmodel classes. A change here needs a migration in `migrations/versions`.

Money is in nano-dollars. Times count from the epoch: `created_at` and `started_at` in microseconds,
and the others in seconds unless they say otherwise.

In a table without a rowid, the key's columns come first: otherwise SQLite 3.40's integrity check,
which `backup` runs, reports nulls that are not there.
"""

from sqlalchemy import Table
from sqlmodel import SQLModel

from gateway.store.tables.calls import Checkpoint as Checkpoint
from gateway.store.tables.calls import LedgerRecord as LedgerRecord
from gateway.store.tables.setup import AuditRecord as AuditRecord
from gateway.store.tables.setup import DataKey as DataKey
from gateway.store.tables.setup import EntryRecord as EntryRecord
from gateway.store.tables.setup import NodeRecord as NodeRecord
from gateway.store.tables.setup import Property as Property
from gateway.store.tables.sums import AccountSpend as AccountSpend
from gateway.store.tables.sums import CurrencyTotal as CurrencyTotal
from gateway.store.tables.sums import DailyTotal as DailyTotal
from gateway.store.tables.sums import MemberTotal as MemberTotal
from gateway.store.tables.sums import PackTotal as PackTotal
from gateway.store.tables.sums import PrunedTrace as PrunedTrace
from gateway.store.tables.sums import StatementMember as StatementMember
from gateway.store.tables.sums import StatementRecord as StatementRecord
from gateway.store.tables.traffic import BlobRecord as BlobRecord
from gateway.store.tables.traffic import Delivery as Delivery
from gateway.store.tables.traffic import FeedbackRecord as FeedbackRecord
from gateway.store.tables.traffic import HistoryPage as HistoryPage
from gateway.store.tables.traffic import Tally as Tally

metadata = SQLModel.metadata

SUMMED = (
    "input_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "cost",
    "provider_cost",
    "counted_tokens",
    "counted_requests",
    "cache_discount",
    "cache_surcharge",
)
# Daily totals leave out the units that are not tokens.
AMOUNTS = (*SUMMED, "audio_seconds", "characters", "searches", "images", "currency_cost")
MEASURES = ("calls", "downgrades", *SUMMED)
SPEND = ("cost", "counted_tokens", "counted_requests")  # what limits count
GROUPED = ("day", "user", "model", "provider", "plan")
GENERATIONS = ("generation", "owner_generation")


def table_of(model: type[SQLModel]) -> Table:
    return metadata.tables[str(model.__tablename__)]


# For sums and bulk statements, which work on columns and make no objects.
ledger = table_of(LedgerRecord)
totals = table_of(DailyTotal)
pack_totals = table_of(PackTotal)
currency_totals = table_of(CurrencyTotal)
member_totals = table_of(MemberTotal)
statements = table_of(StatementRecord)
statement_members = table_of(StatementMember)
pruned_traces = table_of(PrunedTrace)
account_spend = table_of(AccountSpend)
blobs = table_of(BlobRecord)
history = table_of(HistoryPage)
tallies = table_of(Tally)
feedback = table_of(FeedbackRecord)

IS_CALL = ledger.c.step > 0  # not a correction
