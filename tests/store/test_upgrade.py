"""Format 1 gains account ids: in a data directory, and in a cluster's Postgres and Redis.

`formats/1.postgres.sql` and `formats/1.redis.jsonl` are what the release left in one cluster. The
second has a command on each line, with its bytes as Latin-1. `formats/1.quotas.json` is what
`quota_figures` gave when the release itself ran on each dump.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command, config

from gateway.store import migrations
from tests.harness.clock import Clock
from tests.harness.gateway import User, error_of, run
from tests.harness.own_state import BASE, CAROL, FRESH, KEPT, in_file, made, reload, state
from tests.harness.stores import MASTER_KEY

FORMATS = Path(__file__).parent / "formats"
UNEXPIRED = f"UPDATE notes SET expires_at = {2**40};"


def named(dump, label):
    return dump.partition(f"-- {label}: ")[2].split()[0]


def user_of(gateway, dump, name):
    """A user of the dump, and the path of their stored response."""
    key = {"id": None, "key": named(dump, f"{name} key")}
    return User(gateway, name, key), named(dump, f"{name} response")


def data_dir_of(tmp_path, dump):
    (data_dir := tmp_path / "gateway/data").mkdir(parents=True)
    with closing(sqlite3.connect(data_dir / "tallygate.db")) as database:
        database.executescript(dump + UNEXPIRED)
    return data_dir


def load_cluster(environment):
    """Puts the released cluster's data in those stores, and gives its dump."""
    import redis

    from gateway.store.shared.postgres import PostgresDatabase, postgres_address

    dump = (FORMATS / "1.postgres.sql").read_text()
    database = PostgresDatabase(postgres_address(environment["TALLYGATE_DATABASE_URL"]))
    with closing(database), database.transaction(write=True) as connection:
        settings = config.Config(attributes={"connection": connection})
        settings.set_main_option("script_location", str(Path(migrations.__file__).parent))
        command.upgrade(settings, "0001")
        connection.connection.driver_connection.execute(dump + UNEXPIRED)
    with redis.Redis.from_url(environment["TALLYGATE_REDIS_URL"]) as client:
        for line in (FORMATS / "1.redis.jsonl").read_text().splitlines():
            client.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
    return dump


def test_a_released_cluster_keeps_its_users_state_and_passes_none_on(environment, start):
    dump = load_cluster(environment)
    gateway = start(BASE, **environment)

    def kept(name, headers=None):
        return state(*user_of(gateway, dump, name), headers) | {"cached": True}

    assert kept("ann") == kept("app", CAROL) == KEPT
    for name in ("gone", "taken"):
        old, response = user_of(gateway, dump, name)
        assert state(made(gateway, name), response) == FRESH
        assert error_of(old.chat()) == (401, "invalid_api_key")
        assert len(old.rows()) == 3
    reload(gateway, in_file("back"))
    assert kept("back") == KEPT


def quota_figures(gateway, clock, now):
    """Each user's, under their own limits and then under one of each kind, as windows pass."""

    def figures(name):
        quota = gateway.get(f"/users/{name}/quota")
        fields = ("window", "unit", "limit", "spent", "remaining", "resets_at", "then")
        # The release did not list an owner's limits.
        own = [limit for limit in quota["limits"] if limit.get("account", name) == name]
        limits = [" ".join(str(limit[field]) for field in fields) for limit in own]
        return {"spend_usd": quota["spend_usd"], "limits": limits}

    def everyones():
        return {user["name"]: figures(user["name"]) for user in gateway.get("/users")["data"]}

    found = {"as stored": everyones()}
    kinds = {"minute": "requests", "hour": "tokens", "day": "usd", "week": "tokens"}
    kinds |= {"month": "requests", "total": "usd"}
    limits = [{"window": window, unit: 1000} for window, unit in kinds.items()]
    gateway.change("PUT", "/plans/every", {"limits": limits})
    for user in gateway.get("/users")["data"]:
        if user["origin"] == "api":
            gateway.change("PATCH", f"/users/{user['name']}", {"plan": "every"})
    for days in (0, 1, 7):
        clock.set(now + days * 86_400)
        found[f"after {days} days"] = everyones()
    return found


@pytest.mark.parametrize("stores", ["sqlite", "sqlite moved to postgres", "postgres"])
def test_each_user_has_the_quota_figures_that_the_release_gave(request, stores, start, tmp_path):
    environment, config = {"TALLYGATE_MASTER_KEY": MASTER_KEY}, None
    if stores != "sqlite":
        environment = request.getfixturevalue("environment")
    if stores == "postgres":
        load_cluster(environment)
        dump, now, config = "1.postgres.sql", 1798280399, BASE + in_file("back")
    else:
        dump, now = "1.sql", 1798213919
        data_dir = data_dir_of(tmp_path, (FORMATS / dump).read_text())
    (clock := Clock(tmp_path / "clock")).set(now)  # in the minute of the dump's last call
    environment |= clock.environment
    if "moved" in stores:
        assert run("migrate", "--data-dir", data_dir, **environment).returncode == 0

    found = quota_figures(start(config, **environment), clock, now)

    assert found == json.loads((FORMATS / "1.quotas.json").read_text())[dump]


def test_a_released_unsaved_row_counts_and_the_upgraded_database_can_be_backed_up(start, tmp_path):
    dump = (FORMATS / "1.sql").read_text()
    data_dir = data_dir_of(tmp_path, dump)
    with closing(sqlite3.connect(data_dir / "tallygate.db")) as database:
        [(checkpoint,)] = database.execute("SELECT row FROM holds")
    unsaved = json.loads(checkpoint) | {"request_id": "req_unsaved", "cost": 10**9}
    (data_dir / "unsaved.jsonl").write_text(json.dumps(unsaved) + "\n")
    gateway = start(None, TALLYGATE_MASTER_KEY=MASTER_KEY)

    assert gateway.get("/users/alice/quota")["spend_usd"]["total"] == "1.001215"
    copied = run("backup", tmp_path / "copy.db", "--data-dir", data_dir)
    assert "Copied 4 ledger rows" in copied.stdout, copied.stderr


@pytest.mark.slow
@pytest.mark.parametrize("moved", [False, True], ids=["sqlite", "postgres"])
def test_format_2_keeps_the_second_user_of_a_name_apart(request, moved, start, tmp_path):
    dump = (FORMATS / "2.sql").read_text()
    data_dir = data_dir_of(tmp_path, dump)
    environment = {"TALLYGATE_MASTER_KEY": MASTER_KEY}
    if moved:
        environment = request.getfixturevalue("environment")
        assert run("migrate", "--data-dir", data_dir, **environment).returncode == 0
    ann, response = user_of(start(None, **environment), dump, "ann")

    assert [row["cost_usd"] for row in ann.rows()] == ["0.00003"] * 2
    assert ann.me()["spend_usd"]["total"] == "0.00003"
    assert ann.request("GET", response).status_code == 200
    assert ann.request("GET", "/v1/models/mine").status_code == 200
