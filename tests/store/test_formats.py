"""Data that a release stored opens whole in every later one.

Each `formats/N.sql` is a dump of a database as a release left it, and any `N.blobs.sql` has more
of its blobs. Never edit one: when the schema or an entry's shape changes, add the next.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from fractions import Fraction
from pathlib import Path

import pytest
from sqlalchemy import MetaData
from sqlalchemy.schema import CreateIndex, CreateTable

from gateway.core.records import Blob, LedgerRow
from gateway.store import migrations
from gateway.store.tables import BlobRecord, LedgerRecord
from tests.harness.clock import Clock
from tests.harness.gateway import User, error_of, run, warnings_of
from tests.harness.packs import packs_of, spent_of
from tests.harness.provider import call
from tests.harness.statements import statements_of, total
from tests.harness.stores import MASTER_KEY

DUMPS = sorted((Path(__file__).parent / "formats").glob("*[0-9].sql"))


def reflected(connection):
    found = MetaData()
    found.reflect(connection)
    return found


def definitions(connection):
    tables = reflected(connection).tables.values()
    parts = [*map(CreateTable, tables), *(CreateIndex(i) for t in tables for i in t.indexes)]
    texts = [str(part.compile(connection)) for part in parts]
    if connection.dialect.name == "postgresql":  # it can add a column only at a table's end
        texts = ["\n".join(sorted(line.strip(", \t") for line in t.splitlines())) for t in texts]
    return sorted(texts)


def test_the_migrations_give_exactly_the_schema_of_a_new_database(database):
    with database.transaction(write=True) as connection:
        new = definitions(connection)
        reflected(connection).drop_all(connection)
        migrations.upgrade(connection)

        assert definitions(connection) == new
        assert sum("IS NOT NULL" in definition for definition in new) == 4


def test_the_structs_that_the_writer_takes_have_the_fields_of_their_tables():
    assert set(LedgerRow.__struct_fields__) == set(LedgerRecord.model_fields)
    assert {*Blob.__struct_fields__, "size"} == set(BlobRecord.model_fields)


@pytest.fixture(params=DUMPS, ids=lambda path: path.stem)
def dump(request):
    files = request.param, request.param.with_suffix(".blobs.sql")
    return "".join(file.read_text() for file in files if file.exists())


def named(dump, label):
    return dump.partition(f"-- {label}: ")[2].split()[0]


@pytest.fixture
def clock(tmp_path):
    """Later than every dump's rows."""
    (clock := Clock(tmp_path / "clock")).set(datetime(2027, 1, 10, tzinfo=UTC).timestamp())
    return clock


@pytest.fixture(params=["sqlite", "postgres"])
def gateway(request, dump, clock, start, tmp_path):
    """Started on the dump. On Postgres, its rows are copied into the migrations' tables."""
    data_dir = tmp_path / "gateway/data"
    data_dir.mkdir(parents=True)
    with closing(sqlite3.connect(data_dir / "tallygate.db")) as database:
        database.executescript(f"{dump} UPDATE notes SET expires_at = {2**40};")
    if request.param == "sqlite":
        return start(None, TALLYGATE_MASTER_KEY=MASTER_KEY, **clock.environment)

    environment = request.getfixturevalue("environment") | clock.environment
    from gateway.store.shared.postgres import PostgresDatabase, postgres_address

    target = PostgresDatabase(postgres_address(environment["TALLYGATE_DATABASE_URL"]))
    with closing(target), target.transaction(write=True) as connection:
        migrations.upgrade(connection)
    copied = run("migrate", "--data-dir", data_dir, **environment)
    assert copied.returncode == 0, copied.stderr
    return start(None, folder="node", **environment)


def check_anchor_and_that_new_limits_count_earlier_spend(gateway):
    [made] = (e for e in gateway.audit() if (e["name"], e["action"]) == ("alice", "create"))
    limits = [{"window": "total", "requests": 9} | scope for scope in ({"tier": "light"}, {})]
    gateway.change("PATCH", "/users/alice", {"limits": limits})

    quota = gateway.get("/users/alice/quota")

    assert quota["period"]["start"][8:10] == made["created_at"][8:10]
    calls = [row["model"] for row in gateway.rows(user="alice")]
    assert [limit["spent"] for limit in quota["limits"][1:]] == [calls.count("light"), len(calls)]


def test_a_released_database_keeps_its_books_keys_secrets_and_blobs(gateway, dump, provider):
    alice = User(gateway, "alice", {"id": None, "key": named(dump, "client key")})
    assert [(row["status"], row["cost_usd"]) for row in alice.rows()] == [
        ("ok", "0.00003"),
        ("ok", "0.0009"),
        ("interrupted", "0.000285"),
    ]
    [limit] = alice.me()["limits"]
    assert (limit["limit"], limit["spent"]) == ("7", "0.001215")
    assert total(statements_of(gateway, "alice")) == Fraction("0.001215")
    assert alice.request("GET", "/v1/me/providers").json()["data"][0]["models"] == ["mine"]
    assert gateway.get("/users/alice:bob")["owner"] == "alice"
    assert gateway.get("/audit")["data"][0]["actor"] == "first start"
    first_request = gateway.get(f"/requests/{alice.rows()[0]['request_id']}")
    assert first_request["capture"]["body"]["model"] == "light"

    gateway.change("PATCH", "/providers/mock", {"base_url": f"{provider.url}/v1"})
    assert alice.chat(model="support").json()["model"] == "light"
    assert provider.seen[0].headers["authorization"] == "Bearer canary-4417"
    assert error_of(alice.chat(model="gone")) == (404, "model_not_found")

    turns = [
        {"role": "user", "content": "Find Emma."},
        {"role": "assistant", "tool_calls": [call("find_book", {"title": "Emma"})]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Found."},
    ]
    assert "reasoning_restored" in warnings_of(alice.chat(turns, "flagship"))
    assert provider.last["messages"][1]["reasoning_content"] == "Try the shelf."

    body = {"model": "light", "input": "When?", "previous_response_id": named(dump, "response")}
    assert alice.request("POST", "/v1/responses", body).status_code == 200
    sent = [message["content"] for message in provider.last["messages"]]
    assert sent == ["Who wrote Emma?", "Jane Austen.", "When?"]

    check_anchor_and_that_new_limits_count_earlier_spend(gateway)


@pytest.mark.parametrize("dump", DUMPS[2:], ids=lambda path: path.stem, indirect=True)
def test_a_released_team_keeps_its_tree_packs_statements_and_admin_key(
    gateway, dump, clock, provider
):
    li = User(gateway, "li", {"id": None, "key": named(dump, "member key")})
    acme = gateway.key("acme")
    assert [limit["account"] for limit in li.me()["limits"]] == ["li", "li", "acme"]
    assert spent_of(li) == [60, 2, "0.00003"]
    assert packs_of(acme) == {"brief": "0", "refunded": "0", "lasting": "0.99999"}
    assert packs_of(acme, "forfeited") == {"brief": "0.00009", "refunded": "5", "lasting": "0"}
    assert packs_of(li) == {"words": "1000"}

    gateway.change("PATCH", "/providers/mock", {"base_url": f"{provider.url}/v1"})
    assert li.chat(model="light", max_tokens=20).status_code == 200
    assert packs_of(acme)["lasting"] == "0.99997"
    clock.set(datetime(2027, 1, 28, tzinfo=UTC).timestamp())
    first, second, _ = statements_of(gateway, "acme")
    assert first == json.loads(named(dump, "closed statement"))
    figures = [second[name] for name in ("closed", "cost_usd", "pack_usd", "currency", "amount")]
    assert figures == [True, "0.00006", "0.00003", "EUR", "0.000054"]

    finance = {"authorization": f"Bearer {named(dump, 'admin key')}"}
    session = gateway.http.get("/admin/v1/session", headers=finance).json()
    assert (session["name"], session["role"]) == ("Finance", "billing")
