import asyncio
import os
import threading

import pytest

from gateway.core.shares import Consumer
from gateway.workers.process import JobFailed, WorkerProcess
from gateway.workers.thread import WorkerThread


def test_a_users_many_jobs_do_not_come_before_anothers_one():
    async def main():
        worker, done, all_asked = WorkerThread(), [], threading.Event()
        jobs = asyncio.gather(
            worker.run("first", all_asked.wait),
            *(worker.run(user, done.append, user) for user in "aaaaab"),
        )
        await asyncio.sleep(0)
        all_asked.set()
        await jobs
        return "".join(done)

    assert asyncio.run(main()) == "abaaaa"


def test_the_process_is_kept_between_jobs_and_replaced_when_it_dies():
    async def main():
        worker = WorkerProcess()
        first = await worker.run(Consumer("a", "a"), os.getpid)
        assert await worker.run(Consumer("b", "b"), os.getpid) == first != os.getpid()
        with pytest.raises(JobFailed):
            await worker.run(Consumer("a", "a"), os._exit, 1)
        second = await worker.run(Consumer("b", "b"), os.getpid)
        with pytest.raises(JobFailed):
            await worker.run(Consumer("a", "a"), os._exit, 1)
        assert second != first

    asyncio.run(main())


def test_end_users_take_turns_within_their_services_turn():
    async def main():
        worker, done = WorkerProcess(), []

        async def job(user):
            consumer = Consumer("service" if user.isdigit() else user, user)
            done.append(await worker.run(consumer, str, user))

        await asyncio.gather(*map(job, "1112a"))
        with pytest.raises(JobFailed):
            await worker.run(Consumer("a", "a"), os._exit, 1)
        return "".join(done)

    assert asyncio.run(main()) == "1a211"
