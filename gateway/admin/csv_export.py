"""Streaming rows as a CSV file that a spreadsheet can open safely."""

import asyncio
import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from gateway.core.conversation import Json

ALSO_CSV: dict[int | str, Any] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}

Line = TypeVar("Line")

_BATCH = 250
_FORMULA_STARTS = tuple("=+-@")
_NEGATIVE_AMOUNT = re.compile(r"-[0-9]+(\.[0-9]+)?")


def csv_response(
    name: str, columns: list[str], batches: AsyncIterator[Sequence[BaseModel | Json]]
) -> Response:
    async def cells() -> AsyncIterator[Iterable[Iterable[Any]]]:
        async for rows in batches:
            fields = (row if isinstance(row, dict) else vars(row) for row in rows)
            yield (map(cell, map(each.get, columns)) for each in fields)

    return csv_of_cells(name, columns, cells())


def csv_of_cells(
    name: str, columns: list[str], batches: AsyncIterator[Iterable[Iterable[Any]]]
) -> Response:
    """Whatever is not a number must have passed through `cell`."""

    async def body() -> AsyncIterator[bytes]:
        # Without a byte order mark, Excel guesses the encoding.
        yield "\ufeff".encode() + _lines([map(cell, columns)])
        async for rows in batches:
            yield _lines(rows)
            await asyncio.sleep(0)  # a socket with room never makes the writer wait

    headers = {
        "cache-control": "no-store",
        "content-disposition": f'attachment; filename="{name}.csv"',
    }
    return StreamingResponse(body(), headers=headers, media_type="text/csv")


async def in_batches(lines: Iterable[Line]) -> AsyncIterator[list[Line]]:
    """Small enough that requests hardly wait for one."""
    unread = iter(lines)
    while batch := list(islice(unread, _BATCH)):
        yield batch


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def cell(value: Any) -> Any:
    """Text that begins like a formula is quoted, so that a spreadsheet does not run it."""
    if type(value) is bool:
        return str(value).lower()
    if type(value) is list:
        value = ",".join(map(str, value))
    is_formula = type(value) is str and value.lstrip()[:1] in _FORMULA_STARTS
    return f"'{value}" if is_formula and not _NEGATIVE_AMOUNT.fullmatch(value) else value
