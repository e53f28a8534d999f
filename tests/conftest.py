import gc
import os
from pathlib import Path

import pytest

from tests.harness.gateway import MODELS, Gateway
from tests.harness.provider import Provider
from tests.harness.stores import *  # noqa: F403


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays to the end, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_itemcollected(item):
    """A gateway of its own, or a browser, costs a test seconds. The shared gateway costs none."""
    if "start" in item.fixturenames or "page" in item.fixturenames:
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_provider():
    provider = Provider()
    yield provider
    provider.close()


@pytest.fixture(scope="session")
def shared_gateway(tmp_path_factory, shared_provider):
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), shared_provider)
    yield gateway
    gateway.stop()


@pytest.fixture
def provider(shared_provider):
    shared_provider.reset()
    return shared_provider


@pytest.fixture
def gate(shared_gateway, provider):
    """A running gateway that has the harness's three models and nothing else."""
    shared_gateway.reset()
    logged = len(shared_gateway.log)
    yield shared_gateway
    assert "Traceback" not in shared_gateway.log[logged:]


@pytest.fixture
def user(gate):
    """A user without limits."""
    return gate.user()


@pytest.fixture
def start(tmp_path, provider):
    """Starts a process for this test alone: for a config file, a signal or an environment."""
    started = []

    def start(config=MODELS, *arguments, folder="gateway", **environment):
        started.append(Gateway(tmp_path / folder, provider, config, arguments, **environment))
        return started[-1]

    yield start
    for gateway in started:
        gateway.stop()


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("TALLYGATE_TEST_DATA")
    if not folder:
        pytest.skip("TALLYGATE_TEST_DATA does not name a folder of recordings and prompts")
    return Path(folder)
