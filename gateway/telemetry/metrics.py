"""Prometheus metrics. A label's value comes from the configuration or the code, never a client."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, values
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector

from gateway.core.money import NANO
from gateway.core.records import LedgerRow, RequestReport

OTHER = "other"
OWN = "own"  # any model of a user's own account

_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_OVERHEAD = (0.0002, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


def share_between_workers(folder: str, slot: int) -> None:
    """Keep this process's values in files that every worker reads. Its successor takes them on."""
    os.environ[_SHARED_FOLDER] = folder
    values.ValueClass = values.MultiProcessValue(lambda: slot)  # type: ignore[no-untyped-call]


class _Series(dict[tuple[str, ...], Any]):
    """A metric's children by their labels, since `labels()` costs five times an increment."""

    def __init__(self, metric: MetricWrapperBase) -> None:
        self._metric = metric

    def __missing__(self, labels: tuple[str, ...]) -> Any:
        child = self[labels] = self._metric.labels(*labels)
        return child


class Metrics:
    def __init__(self, max_users: Callable[[], int]) -> None:
        self._max_users = max_users
        self._users: set[str] = set()
        self._registry = CollectorRegistry()

        counter, histogram = self._counter, self._histogram
        self._requests = counter("requests", "Requests, by how they ended", "model", "status")
        self._tokens = counter("tokens", "Tokens in the ledger; kinds are apart", "model", "kind")
        self._cost = counter("cost_usd", "What users were charged", "model", "plan")
        self._provider_cost = counter("provider_cost_usd", "What providers charge", "model")
        self._user_cost = counter("user_cost_usd", "What each user was charged", "user")
        self._downgrades = counter("downgrades", "Requests that quota sent lower", "plan")
        self._warnings = counter("warnings", "Safeguards that fired, and other warnings", "code")
        self._attempts = counter("attempts", "Calls to providers", "provider", "outcome")
        self._first_output = histogram("first_output", "Until a client's first output", _SECONDS)
        self._duration = histogram("request_duration", "Until an answer's end", _SECONDS)
        self._overhead = histogram("overhead", "The gateway's own share of that", _OVERHEAD)

    def row(self, row: LedgerRow) -> None:
        model = OWN if row.own_key else row.model
        for kind, tokens in (
            ("input", row.input_tokens - row.cached_tokens - row.cache_write_tokens),
            ("cached", row.cached_tokens),
            ("cache_write", row.cache_write_tokens),
            ("output", row.output_tokens - row.reasoning_tokens),
            ("reasoning", row.reasoning_tokens),
        ):
            if tokens:
                self._tokens[model, kind].inc(tokens)
        self._cost[model, row.plan].inc(row.cost)
        self._provider_cost[model,].inc(row.provider_cost)
        if most := self._max_users():
            if len(self._users) < most:
                self._users.add(row.user)
            self._user_cost[row.user if row.user in self._users else OTHER,].inc(row.cost)

    def request(self, report: RequestReport) -> None:
        model = OWN if report.own_key else report.model or OTHER
        if report.model or report.status != "ok":  # else it only asked about a request
            self._requests[model, report.status].inc()
        if report.downgraded_from and report.plan:
            self._downgrades[report.plan,].inc()
        for code in report.warnings:
            self._warnings[code,].inc()
        for attempt in report.attempts:
            self._attempts[
                OWN if "/" in attempt.provider else attempt.provider, attempt.outcome
            ].inc()
        if report.first_output_ms is not None:
            self._first_output[model,].observe(report.first_output_ms / 1000)
            self._duration[model,].observe(report.duration_ms / 1000)
            self._overhead[model,].observe(report.overhead_ms / 1000)

    def collect(self) -> Iterable[Metric]:
        """Money is counted in nano-dollars, which floats add exactly, and shown in dollars."""
        source: Any = self._registry
        if _SHARED_FOLDER in os.environ:
            source = MultiProcessCollector(None)  # type: ignore[no-untyped-call]
        for metric in source.collect():
            samples = [sample for sample in metric.samples if not sample.name.endswith("_created")]
            if metric.name.endswith("_usd"):
                samples = [sample._replace(value=sample.value / NANO) for sample in samples]
            metric.samples = samples
            yield metric

    def exposition(self) -> bytes:
        return generate_latest(self)

    def _counter(self, name: str, meaning: str, *labels: str) -> _Series:
        return _Series(Counter(f"tallygate_{name}", meaning, labels, registry=self._registry))

    def _histogram(self, name: str, meaning: str, buckets: tuple[float, ...]) -> _Series:
        name = f"tallygate_{name}_seconds"
        return _Series(
            Histogram(name, meaning, ["model"], registry=self._registry, buckets=buckets)
        )
