"""A request's report as far as its ledger rows tell it, for one that the history lacks.

A process that dies writes no report for its running requests, and the ledger outlasts the history.
"""

import msgspec

from gateway.core.conversation import Json
from gateway.core.money import format_usd
from gateway.core.records import AttemptReport, LedgerRow, RequestReport


def report_of_rows(rows: list[LedgerRow]) -> Json:
    """`rows` are those of one request, with their corrections merged."""
    rows = sorted(rows, key=lambda row: row.step)
    last = next((row for row in reversed(rows) if row.purpose == "answer"), rows[-1])
    began = min(row.started_at for row in rows)
    attempts = [_attempt(row, began) for row in rows]
    charged = [row for row in rows if row.counted_tokens or row.cost or row.own_key]
    same = ("request_id", "trace_id", "status", "user", "key_id", "plan", "task", "own_key")
    report = RequestReport(
        **{name: getattr(last, name) for name in same},
        started_at=began / 1e6,
        path="",
        requested_model=last.requested_model,
        model=last.model,
        downgraded_from=last.downgraded_from,
        input_tokens=sum(row.input_tokens for row in charged),
        output_tokens=sum(row.output_tokens for row in charged),
        cost_usd=format_usd(sum(row.cost for row in rows)),
        duration_ms=max(each.start_ms + each.duration_ms for each in attempts),
        attempts=attempts,
    )
    fields: Json = msgspec.to_builtins(report)
    return fields


def _attempt(row: LedgerRow, began: int) -> AttemptReport:
    return AttemptReport(
        row.model,
        row.provider,
        row.purpose,
        row.status,
        (row.started_at - began) // 1000,
        row.duration_ms,
        row.input_tokens,
        row.output_tokens,
        format_usd(row.cost),
    )
