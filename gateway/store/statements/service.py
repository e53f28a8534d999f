"""Keeping statements up to date, and reading them."""

import asyncio
import time
from functools import partial

from sqlalchemy import Connection

from gateway.core.conversation import Json
from gateway.core.errors import RequestError, quoted
from gateway.store.config_store import ConfigStore
from gateway.store.database import Database
from gateway.store.statements import steps, storage
from gateway.store.statements.announcing import next_announcement
from gateway.store.statements.steps import Target
from gateway.store.statements.view import MEMBERS, View

UPDATE_SECONDS = 2
MAX_WAIT_SECONDS = 10  # of a reader, for the rows that are not in statements yet


class Statements:
    """Every process may do any of this at any time. An account is given by its id."""

    def __init__(self, database: Database, config_store: ConfigStore) -> None:
        self._database = database
        self._config_store = config_store
        self._turn = asyncio.Lock()  # for one step, so that a reader waits for no more than that
        self._last_update = 0.0

    async def begin(self) -> None:
        """Before this process adds to the daily totals."""
        if not await self._database.read(storage.read_progress):
            await self._database.write(partial(steps.begin, now=time.time()))

    async def update(self) -> None:
        """Afterwards they hold every row that the ledger had before.

        A period is closed by the update after its end, so that its last rows have been committed.
        """
        now = time.time()
        await self._catch_up(now, None, min(self._last_update, now))
        self._last_update = now

    async def announce(self) -> None:
        while True:
            async with self._turn:
                snapshot = self._config_store.snapshot
                work = partial(next_announcement, snapshot=snapshot, now=time.time())
                if not (announcement := await self._database.read(work)):
                    return
                await self._database.write(announcement.save)

    async def page(self, account: str, after: int, limit: int) -> Json:
        """The totals of each, newest first. `after` is a statement's number, or 0."""
        await self._catch_up_for(account)
        snapshot = self._config_store.snapshot

        def query(connection: Connection) -> Json:
            sheets = storage.sheets_before(connection, account, after or 2**62, limit + 1)
            found = [View(sheet, snapshot).summary() for sheet in sheets]
            following = found[limit - 1]["number"] if found[limit:] else None
            return {"data": found[:limit], "next": following}

        return await self._database.read(query)

    async def one(
        self, account: str, start: str, after: str = "", members: int | None = MEMBERS
    ) -> Json:
        """With so many members from after an id, or with all. Raises a 404 if there is none."""

        def query(connection: Connection, only_closed: bool) -> Json | None:
            sheet = storage.sheet_from(connection, account, start) if start.isprintable() else None
            if sheet is None or (only_closed and not sheet.is_closed):
                return None
            return View(sheet, self._config_store.snapshot).whole(connection, after, members)

        if closed := await self._database.read(partial(query, only_closed=True)):
            return closed
        await self._catch_up_for(account)
        if statement := await self._database.read(partial(query, only_closed=False)):
            return statement
        message = f"No statement begins on {quoted(start)}. List them, and use one's `start`."
        raise RequestError(404, "not_found", message)

    async def _catch_up_for(self, account: str) -> None:
        now = time.time()
        try:
            async with asyncio.timeout(MAX_WAIT_SECONDS):
                await self._catch_up(now, account, now)
        except TimeoutError:
            message = "Statements are still being made from earlier usage. Try again shortly."
            raise RequestError(
                503, "gateway_unavailable", message, headers={"retry-after": "30"}
            ) from None

    async def _catch_up(self, now: float, account: str | None, ended_by: float) -> None:
        target = await self._database.read(partial(Target.read, now=now))
        if target.revision > self._config_store.revision:
            await self._config_store.refresh()
        while True:
            async with self._turn:
                snapshot = self._config_store.snapshot
                work = partial(
                    steps.next_step,
                    snapshot=snapshot,
                    target=target,
                    account=account,
                    ended_by=ended_by,
                )
                step = await self._database.read(work)
                if step is None or (await self._database.write(step.save) and step.is_last):
                    return
