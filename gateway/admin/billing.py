"""What a billing system needs besides the ledger: credits, and the state of webhook deliveries."""

import re
import time
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, Literal, get_args

from fastapi import Header, Query
from pydantic import BaseModel, Field

from gateway.admin.context import Admin, find
from gateway.admin.paging import NamePageQuery, NewestFirstQuery, Page, split_names, split_page
from gateway.admin.router import admin_router
from gateway.api.replies import timestamp
from gateway.config.account_specs import CreditRequest, CreditSpec, CreditWindow
from gateway.config.entries import Entry
from gateway.config.snapshot import Entries, Snapshot
from gateway.core import codec
from gateway.core.errors import ConfigError, RequestError
from gateway.core.money import format_usd, to_nano
from gateway.core.periods import Calendar
from gateway.store import tables

DeliveryStatus = Literal["pending", "delivered", "failed"]

router = admin_router()


class TopUp(CreditRequest):
    """A credit to give. Its id makes a retry safe."""

    id: str | None = Field(None, description="Or the header Idempotency-Key")


class Credit(BaseModel):
    """Dollars added to one of a user's limits, until the end of its period."""

    id: str
    window: CreditWindow | None
    note: str | None
    user: str
    usd: str
    created_at: str
    expires_at: str | None


class GivenCredit(Credit):
    """The credit that a top-up created, or that it repeated."""

    new: bool = Field(description="false if this id had been given already")


class DeliveryQuery(NewestFirstQuery):
    """Which deliveries to list."""

    webhook: str | None = None
    user: str | None = None
    status: DeliveryStatus | None = None


class Delivery(BaseModel):
    """A webhook message, and the state of its delivery."""

    id: int
    message_id: str
    webhook: str
    user: str
    status: DeliveryStatus
    attempts: int
    error: str | None
    next_attempt_at: str | None
    type: str
    timestamp: str
    data: dict[str, Any]


@router.post("/users/{name:path}/credits", summary="Give a credit, once for each id")
async def give_credit(
    admin: Admin, name: str, body: TopUp, idempotency_key: Annotated[str | None, Header()] = None
) -> GivenCredit:
    entry_name = f"{name}/{id_of(body.id, idempotency_key)}"

    def edit(entries: Entries) -> list[Entry]:
        user = find(entries, "users", name)
        if given := entries["credits"].get(entry_name):
            if given.spec.usd == body.usd and body.window in (None, given.spec.window):
                return []
            was = f"${given.spec.usd:f} for the window `{given.spec.window}`"
            raise RequestError(409, "conflict", f"This id was used for a credit of {was}.")
        window = _window(entries["plans"][user.spec.plan], user, body.window)
        now = datetime.fromtimestamp(time.time(), UTC)  # by the clock that windows are read from
        made = {"user": name, "window": window, "created_at": now}
        spec = CreditSpec.model_validate(body.model_dump(exclude={"id"}) | made)
        return [Entry("credits", entry_name, spec)]

    created = bool(await admin.change(edit))
    credit = _credit(find(admin.snapshot.entries, "credits", entry_name), admin.snapshot)
    return GivenCredit(**dict(credit), new=created)


@router.get("/users/{name:path}/credits", summary="A user's credits")
async def list_credits(
    admin: Admin, name: str, query: Annotated[NamePageQuery, Query()]
) -> Page[Credit]:
    snapshot = admin.snapshot
    find(snapshot.entries, "users", name)
    credits = {
        _id(each): each for each in snapshot.entries["credits"].values() if each.spec.user == name
    }
    ids, cursor = split_names(credits, query)
    return Page[Credit](data=[_credit(credits[each], snapshot) for each in ids], next=cursor)


@router.get("/deliveries", summary="Webhook messages, newest first")
async def list_deliveries(admin: Admin, query: Annotated[DeliveryQuery, Query()]) -> Page[Delivery]:
    recorder = admin.services.recorder
    await recorder.catch_up()
    equal = query.model_dump(include={"webhook", "user", "status"}, exclude_none=True)
    found = await recorder.alerts.deliveries.find(equal, query.before, query.limit + 1)
    messages, cursor = split_page(found, query.limit, attrgetter("id"))
    return Page[Delivery](data=[_delivery(message) for message in messages], next=cursor)


def id_of(in_body: str | None, header: str | None) -> str:
    given = {text for text in (in_body, header) if text is not None}
    if len(given) != 1:
        raise ConfigError("id", "give one, here or as Idempotency-Key, so that a retry is safe")
    if not re.fullmatch(r"[!-.0-~]{1,255}", text := given.pop()):
        raise ConfigError("id", "is 1 to 255 printable ASCII characters, with no space or slash")
    return text


def _window(plan: Entry, user: Entry, asked: CreditWindow | None) -> CreditWindow:
    on_all = (
        each for each in plan.spec.limits + user.spec.limits if not (each.tier or each.models)
    )
    limited = {limit.window for limit in on_all if limit.unit == "usd"}
    windows: list[CreditWindow] = [
        window for window in get_args(CreditWindow) if window in limited and asked in (None, window)
    ]
    if not windows:
        which = f"for the window `{asked}`" if asked else "that a credit could raise"
        raise ConfigError("window", f"the plan `{plan.name}` has no dollar limit {which}")
    return windows[-1]


def _id(credit: Entry) -> str:
    return credit.name.rpartition("/")[2]


def _credit(credit: Entry, snapshot: Snapshot) -> Credit:
    spec: CreditSpec = credit.spec
    given = spec.created_at.timestamp()
    anchor = snapshot.tree.anchor(snapshot.entries["users"][spec.user])
    end = Calendar(snapshot.settings.timezone).period(spec.window or "total", anchor, given).end
    return Credit(
        id=_id(credit),
        window=spec.window,
        note=spec.note,
        user=spec.user,
        usd=format_usd(to_nano(spec.usd)),
        created_at=timestamp(given),
        expires_at=timestamp(end) if end else None,
    )


def _delivery(message: tables.Delivery) -> Delivery:
    names = ("id", "message_id", "webhook", "user", "status", "attempts", "error")
    due = timestamp(message.due_at) if message.status == "pending" else None
    fields = {name: getattr(message, name) for name in names}
    return Delivery(**fields, next_attempt_at=due, **codec.decode(message.body))
