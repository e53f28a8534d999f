"""Prometheus metrics. A label's value comes from the configuration or the code, never a client.

Counting is an addition in one dict, with no lock, since only the event loop does it. Money is
counted in nano-dollars and shown in dollars.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from gateway.core.draws import draws_of
from gateway.core.money import NANO
from gateway.core.records import LedgerRow, RequestReport

if TYPE_CHECKING:
    from prometheus_client.core import Metric  # the first scrape loads it

OTHER = "other"
OWN = "own"  # any model of a user's own account
SHARE_SECONDS = 1

COUNTERS = {  # what each means, then its labels
    "requests": ("Requests, by how they ended", "model", "status"),
    "tokens": ("Tokens in the ledger", "model", "kind"),
    "cost_usd": ("What users were charged", "model", "plan"),
    "provider_cost_usd": ("What providers charge", "model"),
    "user_cost_usd": ("What each user was charged", "user"),
    "user_tokens": ("Each user's tokens", "user", "kind"),
    # Two counters, since the savings that they make together can fall.
    "cache_discount_usd": ("What reading prompt caches took off providers' charges", "model"),
    "cache_surcharge_usd": ("What writing prompt caches added to providers' charges", "model"),
    "user_cache_discount_usd": ("Each user's part of the discount", "user"),
    "user_cache_surcharge_usd": ("Each user's part of the surcharge", "user"),
    "downgrades": ("Requests that quota sent to a cheaper model", "plan"),
    "refusals": ("Requests that reached no provider, by their error", "plan", "code"),
    "pack_usd": ("What packs paid, by the caller's plan", "plan"),
    "pack_tokens": ("The tokens that packs paid", "plan"),
    "warnings": ("Safeguards that fired, and other warnings", "code"),
    "attempts": ("Calls to providers", "provider", "outcome"),
}
_REFUSALS = frozenset(
    {
        "insufficient_quota",
        "rate_limit_exceeded",
        "user_disabled",
        "invalid_api_key",
        "model_not_allowed",
        "too_many_end_users",
        "gateway_unavailable",
    }
)
_LONG_MS = (
    50,
    100,
    250,
    500,
    1_000,
    2_500,
    5_000,
    10_000,
    30_000,
    60_000,
    120_000,
    300_000,
    900_000,
)
_SHORT_MS = (0.2, 0.5, 1, 2.5, 5, 10, 25, 100, 500, 2_500)
HISTOGRAMS = {  # by model
    "first_output": ("The time until a client's first output", _LONG_MS),
    "request_duration": ("The time until an answer's end", _LONG_MS),
    "overhead": ("The gateway's own share of that", _SHORT_MS),
}
_SUM = -1  # in place of a bucket's number

Series = tuple[str | int, ...]  # a name and labels; for a histogram, then a bucket


class Metrics:
    """One worker's counters and histograms, summed with the other workers' at a scrape."""

    def __init__(self, max_users: Callable[[], int], file: Path | None = None) -> None:
        """Workers each have a `file` in one folder, which a replacement worker continues."""
        self._max_users = max_users
        self._users: set[str] = set()
        self._file = file
        self._shared = b""
        self._values: defaultdict[Series, float] = defaultdict(int)
        # A counter must not fall, so a negative correction is taken from its next increases.
        self._pending: defaultdict[Series, float] = defaultdict(int)
        if file and file.exists():
            self._values.update(_read(file))

    def row(self, row: LedgerRow) -> None:
        values = self._pending if self._pending or row.is_correction else self._values
        model, user = OWN if row.own_key else row.model, self._user_label(row.user)
        for kind, tokens in (
            ("input", row.input_tokens - row.cached_tokens - row.cache_write_tokens),
            ("cached", row.cached_tokens),
            ("cache_write", row.cache_write_tokens),
            ("output", row.output_tokens - row.reasoning_tokens),
            ("reasoning", row.reasoning_tokens),
        ):
            if tokens:
                values["tokens", model, kind] += tokens
                if user:
                    values["user_tokens", user, kind] += tokens
        values["cost_usd", model, row.plan] += row.cost
        values["provider_cost_usd", model] += row.provider_cost
        if user:
            values["user_cost_usd", user] += row.cost
        if row.cache_discount or row.cache_surcharge:
            values["cache_discount_usd", model] += row.cache_discount
            values["cache_surcharge_usd", model] += row.cache_surcharge
            if user:
                values["user_cache_discount_usd", user] += row.cache_discount
                values["user_cache_surcharge_usd", user] += row.cache_surcharge
        for draw in draws_of(row.packs) if row.packs else ():
            values["pack_usd" if draw.usd else "pack_tokens", row.plan] += draw.amount
        if values is self._pending:
            for series in [series for series, amount in values.items() if amount >= 0]:
                self._values[series] += values.pop(series)

    def _user_label(self, user: str) -> str | None:
        if not (most := self._max_users()):
            return None
        if len(self._users) < most:
            self._users.add(user)
        return user if user in self._users else OTHER

    def request(self, report: RequestReport) -> None:
        values, model = self._values, OWN if report.own_key else report.model or OTHER
        if report.model or report.status != "ok":  # a preview or a token count is not counted
            values["requests", model, report.status] += 1
        if report.status == "refused":
            code = report.error if report.error in _REFUSALS else OTHER
            values["refusals", report.plan or OTHER, code] += 1
        if report.downgraded_from and report.plan:
            values["downgrades", report.plan] += 1
        for code in report.warnings:
            values["warnings", code] += 1
        for attempt in report.attempts:
            provider = OWN if "/" in attempt.provider else attempt.provider
            values["attempts", provider, attempt.outcome] += 1
        if report.first_output_ms is not None:
            for name, bounds, taken in (
                ("first_output", _LONG_MS, report.first_output_ms),
                ("request_duration", _LONG_MS, report.duration_ms),
                ("overhead", _SHORT_MS, report.overhead_ms),
            ):
                values[name, model, bisect_left(bounds, taken)] += 1
                values[name, model, _SUM] += taken

    async def share(self) -> None:
        """Put this worker's values where the others read them."""
        if self._file and (packed := msgspec.json.encode([*self._values.items()])) != self._shared:
            temporary = self._file.with_suffix(".draft")
            temporary.write_bytes(packed)
            temporary.replace(self._file)
            self._shared = packed

    async def exposition(self) -> bytes:
        from prometheus_client import generate_latest

        await self.share()  # or the next scrape, of another worker, could show less
        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

        values: Counter[Series] = Counter(self._values)
        for file in self._file.parent.glob("*.json") if self._file else ():
            if file != self._file:
                values.update(_read(file))
        for name, (meaning, *labels) in COUNTERS.items():
            counter = CounterMetricFamily(f"tallygate_{name}", meaning, labels=labels)
            unit = NANO if name.endswith("_usd") else 1
            for series, value in values.items():
                if series[0] == name:
                    counter.add_metric([*map(str, series[1:])], value / unit)
            yield counter
        for name, (meaning, bounds) in HISTOGRAMS.items():
            histogram = HistogramMetricFamily(
                f"tallygate_{name}_seconds", meaning, labels=["model"]
            )
            edges = [*(str(bound / 1000) for bound in bounds), "+Inf"]
            for model in sorted({str(series[1]) for series in values if series[0] == name}):
                counts = accumulate(values[name, model, at] for at in range(len(edges)))
                buckets = [*zip(edges, counts, strict=True)]
                histogram.add_metric([model], buckets, values[name, model, _SUM] / 1000)
            yield histogram


def _read(file: Path) -> dict[Series, float]:
    return dict(msgspec.json.decode(file.read_bytes(), type=list[tuple[Series, int | float]]))
