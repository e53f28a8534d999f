"""Bodies of unknown length take room in steps, and must not all wait for each other."""

import asyncio
from contextlib import closing

import pytest

from gateway.api.body import read_body
from gateway.config.schema import Settings
from gateway.handler.body_budget import Allocation, BodyBudget

CHUNK, CHUNKS = bytes(2**16), 70  # past the last step


@pytest.mark.parametrize("uploads", [20, 30, 60])
def test_one_user_s_chunked_uploads_are_all_read(uploads):
    budget, settings = BodyBudget(), Settings()

    async def upload():
        left = list(range(CHUNKS))

        async def receive():
            await asyncio.sleep(0)
            return {"type": "http.request", "body": CHUNK, "more_body": left.pop() > 0}

        with closing(Allocation(budget, "ann", settings)) as memory:
            return len(await read_body(receive, memory, 0, settings.max_body_bytes))

    async def all_at_once():
        return await asyncio.gather(*(upload() for _ in range(uploads)))

    assert asyncio.run(all_at_once()) == [CHUNKS * len(CHUNK)] * uploads
