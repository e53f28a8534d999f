"""What SQLite alone needs care for."""

import _sqlite3
import base64
import ctypes
import os
import subprocess
import sys

import pytest
from sqlalchemy import event

from gateway.store import tallies
from gateway.store.activity import recent_traces
from gateway.store.keyring import MasterKey
from gateway.store.selection import Selection
from tests.harness.rows import row

on_sqlite = pytest.mark.parametrize("stores", ["embedded"], indirect=True)


@on_sqlite
async def test_a_narrow_question_does_not_read_all_of_a_users_rows(stores, monkeypatch):
    monkeypatch.setattr("gateway.store.activity.RECENT_ROWS", 5)
    await stores.commit(*(row(trace_id="long") for _ in range(2_000)))
    await stores.commit(*(row(request_id=f"r{at}", trace_id="short") for at in range(5)))
    steps = []

    def count_steps(connection, *_):
        connection.set_progress_handler(lambda: steps.append(1), 1)

    event.listen(stores.database.engine, "checkout", count_steps)

    async def found(**chosen):
        return len(await stores.ledger.rows(Selection(**chosen), 0, 9))

    assert await found(user="alice", request_id="r0") == 1
    assert await found(user="alice", trace_id="short") == 5
    assert await found(trace_id="long", request_id="r0") == 0
    assert await found(user="bob", trace_id="short") == 0
    assert len(await stores.database.read(lambda c: recent_traces(c, "alice", 2**62, 9))) == 1
    assert 0 < len(steps) < 2_000


@on_sqlite
def test_inserts_of_many_lengths_leave_no_memory_behind(stores):
    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    if not (used := getattr(library, "sqlite3_memory_used", None)):
        pytest.skip("this Python does not export SQLite's count of its memory")
    tally = {"step": 60, "start": 0, "model": "", "plan": "", "value": 1}
    rows = [tally | {"name": str(number)} for number in range(240)]
    before = used()

    for count in range(200, len(rows)):
        with stores.database.transaction(write=True) as connection:
            tallies.add(connection, rows[:count])

    assert used() - before < 2**20  # each takes about 170 KB once it is compiled


@on_sqlite
async def test_a_rotation_reaches_the_disk_before_its_key_file_does(stores, tmp_path, monkeypatch):
    flushed, file = [], tmp_path / "master.key"
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor).st_ino))

    await stores.config_store.rotate_master_key(MasterKey.generate(file), "a test")

    assert flushed == [p.stat().st_ino for p in (tmp_path / "tallygate.db-wal", file, tmp_path)]


def test_a_new_database_needs_neither_alembic_nor_the_postgres_dialect(tmp_path):
    script = """
import pathlib, sys
from gateway.app import storage
with storage.exclusive(pathlib.Path(sys.argv[1])):
    print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split()
    assert "sqlalchemy.dialects.sqlite" in loaded
    assert not {"alembic", "sqlalchemy.dialects.postgresql"}.intersection(loaded)


@pytest.mark.filterwarnings("error")
def test_a_master_key_may_be_in_either_base64_alphabet():
    secret = b"\xfb\xff" * 16
    standard, url_safe = base64.b64encode(secret), base64.urlsafe_b64encode(secret)

    assert standard != url_safe
    assert MasterKey(standard.decode()).id == MasterKey(url_safe.decode()).id
