"""A user's statements, one for each billing period."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Annotated, Any, Literal

from fastapi import Query
from pydantic import BaseModel, Field
from starlette.responses import Response

from catalog.schema import Strict
from gateway.admin.context import Admin, find
from gateway.admin.csv_export import ALSO_CSV, cell, csv_of_cells, csv_response, in_batches
from gateway.admin.paging import IdPageQuery, Limit, Page
from gateway.admin.router import admin_router
from gateway.api.replies import reply
from gateway.core.conversation import Json
from gateway.store.generations import last_account_id
from gateway.store.statements.view import MEMBERS

_HEAD = ("user", "number", "start", "end", "closed", "plan", "currency")
# Each section of a statement's CSV: the list that it comes from, and the field that names a line.
_SECTIONS = {
    "member": ("by_member", "user"),
    "model": ("by_model", "model"),
    "tag": ("by_tag", "tags"),
    "pack": ("packs", "id"),
}

router = admin_router()


class StatementsQuery(IdPageQuery):
    """Paging through a user's statements, newest first."""

    format: Literal["json", "csv"] = "json"


class StatementQuery(Strict):
    """Paging through a statement's members. A CSV has them all."""

    limit: Limit = MEMBERS
    after: str = ""
    format: Literal["json", "csv"] = "json"


class Figures(BaseModel):
    """What some calls used, and how the plan and packs shared that."""

    requests: int
    input_tokens: int
    output_tokens: int
    cost_usd: str
    plan_usd: str
    pack_usd: str
    plan_tokens: int
    pack_tokens: int
    amount: str = Field(description="`cost_usd` in the statement's currency")
    plan_amount: str
    pack_amount: str


class MemberLine(Figures):
    """The calls of the user, or of one who was below them."""

    user: str


class ModelLine(Figures):
    """The calls to one model."""

    model: str | None = Field(description="Null for all that have no line of their own")


class TagLine(Figures):
    """The calls that had exactly these tags."""

    tags: list[str] | None = Field(description="Null for all that have no line of their own")


class PackLine(BaseModel):
    """What one of the user's packs paid."""

    id: str | None = Field(description="Null for the packs of users above or below")
    pack_usd: str
    pack_tokens: int


class _Period(BaseModel):
    user: str
    number: int
    start: str
    end: str = Field(description="The first day of the next")
    starts_at: str
    ends_at: str
    closed: bool
    plan: str | None
    currency: str


class StatementTotals(Figures, _Period):
    """A statement without its lines."""

    converted_usd: str = Field(description="What was spent with no rate for the currency")
    converted_at_rate: str | None


class Statement(StatementTotals):
    """One billing period of one user. Each list of lines adds up to the totals."""

    by_member: list[MemberLine]
    next: str | None = Field(description="Pass it as `after` for more members")
    by_model: list[ModelLine]
    by_tag: list[TagLine]
    packs: list[PackLine]


@router.get(
    "/users/{name:path}/statements",
    summary="A user's statements",
    response_model=Page[StatementTotals],
    responses=ALSO_CSV,
)
async def list_statements(
    admin: Admin, name: str, query: Annotated[StatementsQuery, Query()]
) -> Response:
    account, is_csv = await _account(admin, name), query.format == "csv"
    limit = 2**31 if is_csv and "limit" not in query.model_fields_set else query.limit
    page = await admin.services.statements.page(account, query.after, limit)
    if is_csv:
        return csv_response(
            "statements", list(StatementTotals.model_fields), in_batches(page["data"])
        )
    return reply(page)


@router.get(
    "/users/{name:path}/statements/{start}",
    summary="One statement",
    response_model=Statement,
    responses=ALSO_CSV,
)
async def get_statement(
    admin: Admin, name: str, start: str, query: Annotated[StatementQuery, Query()]
) -> Response:
    account, statements = await _account(admin, name), admin.services.statements
    if query.format == "json":
        return reply(await statements.one(account, start, query.after, query.limit))
    statement = await statements.one(account, start, members=None)
    columns = [*_HEAD, "section", "name", *Figures.model_fields]
    return csv_of_cells(f"statement-{statement['start']}", columns, in_batches(_lines(statement)))


async def _account(admin: Admin, name: str) -> str:
    """A removed user's statements can be read until another user takes the name."""
    if user := admin.snapshot.entries["users"].get(name):
        return user.account_id
    removed = await admin.services.database.read(partial(last_account_id, name=name))
    return removed or find(admin.snapshot.entries, "users", name).account_id


def _lines(statement: Json) -> Iterator[tuple[Any, ...]]:
    head = [cell(statement[name]) for name in _HEAD]
    figures = itemgetter(*Figures.model_fields)
    yield *head, "total", None, *figures(statement)
    for section, (source, field) in _SECTIONS.items():
        for line in statement[source]:
            whole = dict.fromkeys(Figures.model_fields) | line if section == "pack" else line
            yield *head, section, cell(_name(line[field])), *figures(whole)


def _name(name: str | list[str] | None) -> str | list[str]:
    return "(other)" if name is None else name
