"""A gateway that has been in use: many users, long names, weeks of traffic, west of UTC."""

import random
import time
from collections import Counter
from contextlib import closing, contextmanager

from msgspec import structs
from sqlalchemy import insert

from gateway.config.entries import API
from gateway.core import codec
from gateway.core.money import format_usd
from gateway.core.periods import Calendar
from gateway.core.records import AttemptReport, RequestReport
from gateway.store import tallies
from gateway.store.database import DATABASE_FILE, Database
from gateway.store.tables import EntryRecord, history, ledger
from tests.harness.gateway import MODELS, Gateway
from tests.harness.provider import answer, status, usage
from tests.harness.rows import row

ZONE = "America/Los_Angeles"
LONG_USER = "maximiliana.featherstonehaugh-cholmondeley@research.subsidiary.example.com"
LONG_MODEL = "accounts/example-inference/models/llama-4-maverick-17b-128e-instruct-fp8"
LONG_PLAN = "enterprise-annual-with-priority-support-2027"

ENTRIES = f"""{MODELS}
[providers.a-second-provider-in-another-region]
base_url = "$URL"
api_key = "canary-5528"

[models."{LONG_MODEL}"]
provider = "a-second-provider-in-another-region"
tier = "standard"
context_window = 100_000
price = {{ input = 2, cached_input = 0.5, output = 8 }}

[routes.support]
strategy = "task"
models = ["light", "standard", "flagship"]

[plans.free]
limits = [{{ window = "day", requests = 2 }}, {{ window = "month", usd = 5 }}]

[plans.pro]
markup = 1.2
limits = [{{ window = "day", usd = 0.2, then = "downgrade" }}, {{ window = "month", usd = 500 }}]

[plans.{LONG_PLAN}]
capture = true

[users]
blocked = {{ plan = "free" }}
downgraded = {{ plan = "pro" }}
"{LONG_USER}" = {{ plan = "{LONG_PLAN}" }}
"""
MARKDOWN = """## Three steps

1. Read the **whole** file, *once*.
2. Call `parse()`, as [the manual](https://example.com/manual) says.

```python
print("<b>done</b>")
```

| Step | Time |
|---|--:|
| Read | 2 ms |
"""

# Nano-dollars for a token of input, of cached input and of output.
_PRICES = {
    "light": (1_000, 100, 2_000),
    "standard": (3_000, 3_000, 10_000),
    "flagship": (10_000, 1_000, 100_000),
    LONG_MODEL: (2_000, 500, 8_000),
}


def busy_gateway(folder, provider, users=3_000, requests=20_000, days=40):
    """The past is written to its database. Today's refusals and failures are real requests."""
    gateway = Gateway(folder, provider, f'timezone = "{ZONE}"\nretries = 0')
    try:
        gateway.configure(ENTRIES)
        gateway.stop()
        plans = _write_users(gateway.data_dir, users)
        write_past(gateway.data_dir, _past({LONG_USER: LONG_PLAN} | plans, requests, days))
        gateway.start()
        for name in list(plans)[::50]:
            gateway.key(name, label=f"Nightly batch of the data science team, for {name}")
        _send_traffic(gateway, provider)
    except BaseException:
        gateway.stop()
        raise
    return gateway


def _write_users(data_dir, count):
    """Gives each one's plan. The admin API would take a transaction for each."""
    forms = ("user{}", "Дарья{}", "firstname.lastname.{}@a-rather-long-company-name.example.com")
    plans = {forms[n % 3].format(n): ("pro", LONG_PLAN)[n % 2] for n in range(count)}
    bodies = [{"name": name, "body": codec.encode({"plan": plan})} for name, plan in plans.items()]
    with _writing(data_dir) as connection:
        connection.execute(insert(EntryRecord).values(kind="users", origin=API, revision=1), bodies)
    return plans


@contextmanager
def _writing(data_dir):
    database = Database.sqlite(data_dir / DATABASE_FILE)
    with closing(database), database.transaction(write=True) as connection:
        yield connection


def _past(plans, count, days):
    """A few users send most of it."""
    rng, now = random.Random(1), time.time()
    users = rng.choices(list(plans), [1 / rank for rank in range(1, len(plans) + 1)], k=count)
    moments = sorted(now - 60 - rng.random() * days * 86_400 for _ in users)
    for user, moment in zip(users, moments, strict=True):
        [model] = rng.choices(list(_PRICES), (6, 2, 1, 2))
        yield simulated_call(rng, moment, model, user=user, plan=plans[user])


def simulated_call(rng, moment, model, markup=1, **fields):
    """A ledger row of some size, at that model's prices."""
    read, written = rng.randrange(200, 7_000), rng.randrange(20, 900)
    cached = rng.choice((0, read // 2))
    fresh, reread, output = _PRICES[model]
    cost = (read - cached) * fresh + cached * reread + written * output
    return call_at(
        moment,
        model=model,
        requested_model=rng.choice(("auto", "auto", model)),
        task=rng.choice(("chat", "code", "summarize")),
        cost=round(cost * markup),
        provider_cost=cost,
        cache_discount=cached * (fresh - reread),
        input_tokens=read,
        cached_tokens=cached,
        output_tokens=written,
        counted_tokens=read + written,
        duration_ms=rng.randrange(300, 9_000),
        **fields,
    )


def call_at(moment, duration_ms=500, **fields):
    """The ledger row of a request that ended at that moment."""
    began = moment - duration_ms / 1000
    return row(
        request_id=f"req_{int(began * 1000):012x}{random.getrandbits(64):016x}",
        provider="mock",
        started_at=int(began * 1e6),
        duration_ms=duration_ms,
        created_at=int(moment * 1e6),
        day=Calendar(ZONE).day(moment).isoformat(),
        **fields,
    )


def write_past(data_dir, rows):
    """Rows in the order of time, into the empty ledger and the history of a stopped gateway."""
    rows, counts, pages = list(rows), Counter(), []
    for at in range(0, len(rows), 100):
        reports = [_report(each) for each in rows[at : at + 100]]
        tallies.count_requests(counts, reports)
        starts = [int(report.started_at) for report in reports]
        span = {"earliest": min(starts), "latest": max(starts), "total": at + len(reports)}
        pages.append(span | {"keyless": False, "reports": codec.encode_text(reports)})
    values = [structs.asdict(each) | {"id": id} for id, each in enumerate(rows, 1)]
    with _writing(data_dir) as connection:
        connection.execute(insert(ledger), values)
        connection.execute(insert(history), pages)
        tallies.add(connection, tallies.rows_of(counts, Calendar(ZONE).zone))


def _report(call):
    same = ("request_id", "trace_id", "user", "key_id", "plan", "requested_model", "model", "task")
    same += ("downgraded_from",)
    amounts = {
        "input_tokens": call.input_tokens,
        "output_tokens": call.output_tokens,
        "cost_usd": format_usd(call.cost),
        "duration_ms": call.duration_ms,
    }
    return RequestReport(
        **{name: getattr(call, name) for name in same},
        **amounts,
        started_at=call.started_at / 1e6,
        path="/v1/chat/completions",
        status="ok",
        http_status=200,
        reason=f"task {call.task}",
        first_output_ms=call.duration_ms / 4,
        overhead_ms=1.2,
        attempts=[AttemptReport(call.model, call.provider, "answer", "ok", 0, **amounts)],
    )


def _send_traffic(gateway, provider):
    provider.always(answer(MARKDOWN, counts=usage(4_000, 900)))
    small = {"max_tokens": 1_000}
    for name, model in (("blocked", "light"), ("downgraded", "flagship")):
        user = gateway.key(name)
        for _ in range(4):
            user.chat(model=model, headers={"x-tallygate-trace": f"task-of-{name}"}, **small)
    user = gateway.key(LONG_USER)
    for text in ("Write a haiku.", "Prove that the square root of 2 is irrational."):
        user.chat(text, headers={"x-tallygate-trace": "a-long-task-" * 8})
    user.chat(model="no-such-model")
    provider.always(status(500, {"error": {"message": "CUDA out of memory"}}), LONG_MODEL)
    for _ in range(6):
        user.chat(model=LONG_MODEL)
