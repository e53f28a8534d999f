"""Exchange rates. A change applies from the next call, and no ledger row is converted again."""

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from gateway.admin.context import Admin, find
from gateway.admin.entries import Deleted
from gateway.admin.paging import Page
from gateway.admin.router import admin_router
from gateway.config.currencies import MAX_CURRENCIES, ExchangeRateSpec, ForeignCode
from gateway.config.entries import SETTINGS_NAME, Entry
from gateway.config.snapshot import Entries, Snapshot
from gateway.core.errors import ConfigError, RequestError, invalid
from gateway.core.money import format_usd

router = admin_router()


class ExchangeRate(BaseModel):
    """A currency that prices and plans may use."""

    currency: str
    rate: str = Field(description="How much of it one dollar buys")
    origin: str = Field(description="`api`, or the path of the config file")


@router.get("/exchange-rates", summary="List exchange rates")
async def list_exchange_rates(admin: Admin) -> Page[ExchangeRate]:
    snapshot = admin.snapshot
    return Page[ExchangeRate](data=[_view(snapshot, c) for c in snapshot.currencies], next=None)


@router.put("/exchange-rates/{name}", summary="Set an exchange rate")
async def put_exchange_rate(admin: Admin, name: str, body: ExchangeRateSpec) -> ExchangeRate:
    try:
        TypeAdapter(ForeignCode).validate_python(name)
    except ValidationError:
        raise invalid("currency", "must be three capitals, such as CNY, and not USD") from None

    def edit(entries: Entries) -> list[Entry]:
        _refuse_if_in_file(entries, name)
        if len(entries["exchange_rates"].keys() | {name}) > MAX_CURRENCIES:
            raise RequestError(409, "conflict", f"There are {MAX_CURRENCIES} rates already.")
        return [Entry("exchange_rates", name, body)]

    await admin.change(edit)
    return _view(admin.snapshot, name)


@router.delete("/exchange-rates/{name}", summary="Remove an exchange rate")
async def delete_exchange_rate(admin: Admin, name: str) -> Deleted:
    def edit(entries: Entries) -> list[Entry]:
        _refuse_if_in_file(entries, name)
        return [Entry("exchange_rates", find(entries, "exchange_rates", name).name, None)]

    try:
        await admin.change(edit)
    except ConfigError as error:
        raise RequestError(409, "conflict", f"It is still used by {error.key}.") from None
    return Deleted(deleted=True)


def _in_file(entries: Entries, code: str) -> Entry | None:
    settings = entries["settings"].get(SETTINGS_NAME)
    return settings if settings and code in settings.spec.exchange_rates else None


def _refuse_if_in_file(entries: Entries, code: str) -> None:
    if settings := _in_file(entries, code):
        message = f"exchange_rates.{code} belongs to the file {settings.origin}. Edit it there."
        raise RequestError(409, "conflict", message)


def _view(snapshot: Snapshot, code: str) -> ExchangeRate:
    entry = _in_file(snapshot.entries, code) or snapshot.entries["exchange_rates"][code]
    rate = format_usd(snapshot.currencies[code].rate)
    return ExchangeRate(currency=code, rate=rate, origin=entry.origin)
