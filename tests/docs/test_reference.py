"""The manual's reference has every name that the code has, and its tables have no other."""

import re

import pytest

from tests.docs import reference
from tests.docs.pages import PAGES, read
from tests.docs.reference import surface

NESTED_KEYS_ARE_IN = {
    "deployments": ["deployments.md"],
    "limits": ["billing.md", "currencies.md"],
    "price": ["billing.md"],
    "quirks": ["providers.md"],
    "rules": ["routing.md"],
    "safeguards": ["safeguards.md"],
    "timeouts": ["reliability.md"],
}


def rows(page, heading):
    """The cells of the table rows under a heading, without the table's own head."""
    section = re.search(rf"^#+ {heading}\n(.*?)(?=^#|\Z)", read(f"docs/{page}"), re.M | re.S)[1]
    return [line.strip("| ").split(" | ") for line in re.findall(r"(?m)^\| [`\d].*", section)]


def names_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def listed(page, heading):
    return {name for first, *_ in rows(page, heading) for name in names_in(first)}


def test_what_is_made_from_the_code_is_up_to_date():
    made = [name for page in PAGES for name in reference.PART.findall(read(page))]
    assert sorted(made) == sorted(reference.MAKERS)
    stale = [page.name for page in PAGES if reference.renewed(read(page)) != read(page)]
    assert stale == [], "run `python -m tests.docs.reference`"


def test_the_client_routes_are_those_that_are_served():
    assert listed("api.md", "Routes") == surface.client_routes()


def test_the_headers_are_those_that_are_read_and_sent():
    shown = listed("api.md", "Request headers") | listed("api.md", "Response headers")
    assert shown == surface.headers()


def test_the_error_codes_are_those_that_are_raised_each_with_its_status():
    shown = {
        (int(status), code)
        for statuses, codes, _ in rows("api.md", "Errors")
        for status in statuses.split(", ")
        for code in names_in(codes)
    }
    raised = surface.error_codes()

    assert {code for _, code in shown} == {code for _, code in raised}
    assert {(status, code) for status, code in raised if status} - shown == set()


def test_the_variables_are_those_that_are_read():
    shown = listed("configuration.md", "Environment")
    assert {name for name in shown if re.fullmatch(r"TALLYGATE_\w+", name)} == surface.variables()


def test_each_variable_of_single_sign_on_is_explained():
    shown = set(re.findall(r"(?:`|TALLYGATE_OIDC_)(?!TALLYGATE)([A-Z_]+)", read("docs/roles.md")))
    assert surface.sign_on_variables() - shown == set()


@pytest.mark.parametrize("table, keys", surface.nested_keys().items(), ids=surface.nested_keys())
def test_each_nested_config_key_is_explained(table, keys):
    text = "".join(read(f"docs/{page}") for page in NESTED_KEYS_ARE_IN[table])
    assert {key for key in keys if not re.search(rf"[`.]{key}`|\b{key} =", text)} == set()
