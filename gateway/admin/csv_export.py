"""Streaming rows as a CSV file that a spreadsheet can open safely."""

import csv
import io
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from pydantic import BaseModel
from starlette.responses import Response, StreamingResponse

from gateway.core.conversation import Json

ALSO_CSV: dict[int | str, Any] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}

_FORMULA_STARTS = tuple("=+-@")
_NEGATIVE_AMOUNT = re.compile(r"-[0-9]+(\.[0-9]+)?")


def csv_response(
    name: str, columns: list[str], batches: AsyncIterator[Sequence[BaseModel | Json]]
) -> Response:
    async def body() -> AsyncIterator[bytes]:
        # Without a byte order mark, Excel guesses the encoding.
        yield "\ufeff".encode() + _lines([columns])
        async for rows in batches:
            yield _lines(
                map((row if isinstance(row, dict) else vars(row)).get, columns) for row in rows
            )

    headers = {
        "cache-control": "no-store",
        "content-disposition": f'attachment; filename="{name}.csv"',
    }
    return StreamingResponse(body(), headers=headers, media_type="text/csv")


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def _cell(value: Any) -> Any:
    """Text that begins like a formula is quoted, so that a spreadsheet does not run it."""
    if type(value) is bool:
        return str(value).lower()
    if type(value) is list:
        value = ",".join(map(str, value))
    is_formula = type(value) is str and value.lstrip()[:1] in _FORMULA_STARTS
    return f"'{value}" if is_formula and not _NEGATIVE_AMOUNT.fullmatch(value) else value
