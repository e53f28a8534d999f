import importlib
import sys

import pytest

from gateway.app.storage import is_shared
from gateway.core.errors import SetupError
from tests.harness.gateway import run
from tests.harness.servers import PASSWORD


@pytest.mark.parametrize("left_out", ["DATABASE_URL", "REDIS_URL", "MASTER_KEY", "ADMIN_KEY"])
def test_half_a_cluster_names_the_variable_that_it_lacks(left_out, monkeypatch):
    for name in ("DATABASE_URL", "REDIS_URL", "MASTER_KEY", "ADMIN_KEY"):
        monkeypatch.setenv(f"TALLYGATE_{name}", "" if name == left_out else "set")

    with pytest.raises(SetupError, match=f"Set TALLYGATE_{left_out} too"):
        is_shared()


@pytest.mark.usefixtures("postgres")
@pytest.mark.parametrize("password", ["top@secret", "top/secret", "top#secret", "top%zzsecret"])
def test_a_malformed_url_is_refused_without_its_password(password):
    from gateway.store.shared.postgres import postgres_address

    with pytest.raises(SetupError, match="percent-encoded") as refusal:
        postgres_address(f"postgresql://user:{password}@127.0.0.1/db")
    assert "secret" not in str(refusal.value)


def test_a_store_that_refuses_stops_all_workers_with_one_message(environment, tmp_path):
    environment["TALLYGATE_REDIS_URL"] = environment["TALLYGATE_REDIS_URL"].replace("@", "x@")

    ended = run("serve", "--port", "0", "--workers", "2", cwd=tmp_path, **environment)

    assert (ended.returncode, ended.stdout) == (1, "")
    assert ended.stderr.count("Redis: ") == 1 and PASSWORD not in ended.stderr


def test_the_demo_ignores_the_stores(start):
    assert "DEMO" in start(None, "--demo", TALLYGATE_DATABASE_URL="nonsense").banner


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "gateway.store.shared", raising=False)

    with pytest.raises(SetupError, match=r"extra `postgres` \(psycopg is missing\)"):
        importlib.import_module("gateway.store.shared")
