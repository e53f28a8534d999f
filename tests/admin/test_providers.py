import pytest

from tests.harness.gateway import PROVIDER_KEY
from tests.harness.provider import status

LISTED = status(200, {"data": [{"id": "models/light"}, {"id": "standard"}, {"id": "novel"}]})


def check(gate):
    return gate.change("POST", "/providers/mock/test")


def test_the_command_lists_models_and_names_ours_that_are_missing(gate, provider):
    provider.always(LISTED)

    done = gate.cli("providers", "test")

    assert done.returncode == 0 and "novel" in done.stdout
    assert provider.seen[0].headers["authorization"] == f"Bearer {PROVIDER_KEY}"
    assert check(gate)["not_listed"] == ["flagship"]


def test_each_key_of_a_pool_is_checked_and_none_is_shown(gate, provider):
    gate.configure('providers.mock = { base_url = "$URL", api_keys = ["good-1", "dead-2"] }')
    refused = status(401, {"error": "No such key: dead-2"})
    provider.always(
        lambda request, body: (LISTED if "good" in request.headers["authorization"] else refused)(
            request, body
        )
    )

    found = check(gate)

    assert [key["error"] for key in found["keys"]] == [None, "HTTP 401, No such key: [redacted]"]
    assert not found["ok"]


def test_a_public_list_of_models_does_not_vouch_for_a_key(gate, provider):
    gate.change("PATCH", "/providers/mock", {"preset": "openrouter"})
    provider.next(LISTED, status(401))

    assert not check(gate)["ok"] and provider.seen[-1].path.endswith("/key")


@pytest.mark.parametrize("body", [b"<html>", [], {"data": [1]}])
def test_an_answer_that_is_no_list_hints_at_the_base_url(gate, provider, body):
    provider.next(status(200, body))

    assert "/v1" in check(gate)["keys"][0]["error"]
