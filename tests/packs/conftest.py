import pytest

from tests.harness.packs import add_models, filling


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def shop(request, provider):
    """A gateway with those models. On Postgres it is one of two nodes."""
    is_shared = request.param == "postgres"
    gateway = (
        request.getfixturevalue("cluster")[0] if is_shared else request.getfixturevalue("gate")
    )
    add_models(gateway)
    provider.always(filling())
    return gateway
