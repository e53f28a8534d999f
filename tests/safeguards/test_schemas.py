import socket

import pytest

from gateway.safeguards.schemas import violation


def doubling(levels):
    steps = {f"s{at}": {"allOf": [{"$ref": f"#/$defs/s{at + 1}"}] * 2} for at in range(levels)}
    return {"$defs": steps | {f"s{levels}": {"type": "string"}}, "$ref": "#/$defs/s0"}


def nested(levels):
    return {"allOf": [nested(levels - 1)]} if levels else {"type": "string"}


def test_a_violation_names_its_path_through_references():
    schema = {
        "properties": {"rows": {"items": {"$ref": "#/$defs/a~1row"}}},
        "$defs": {"a/row": {"properties": {"id": {"type": "integer"}}}},
    }
    assert violation(schema, {"rows": [{"id": 1}]}) is None
    assert violation(schema, {"rows": [{"id": 1}, {"id": "x"}]}).startswith("at $.rows[1].id:")


def test_a_long_value_is_not_repeated_in_full():
    words = violation({"type": "integer"}, "x" * 10_000)
    assert len(words) < 300
    assert words.endswith('"integer"')


def test_a_pattern_that_would_backtrack_for_ever_is_checked():
    assert "does not match" in violation({"pattern": "^(a+)+$"}, "a" * 200 + "!")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "text"},
        {"type": "string", "required": 3},
        {"type": "string", "pattern": "("},
        {"type": "string", "pattern": "(?=a)"},
        {"type": "string", "$ref": "#"},
        {"type": "string", "$ref": "#/nowhere"},
        {"type": "string", "description": "\ud83e"},
        {"type": "string", "$dynamicAnchor": "a", "items": {"$dynamicRef": "#a"}},
        doubling(25),
        nested(100),
    ],
)
def test_a_broken_recursive_or_huge_schema_checks_nothing(schema):
    assert violation(schema, 1) is None


def test_half_a_surrogate_pair_does_not_raise():
    assert violation({"type": "string", "minLength": 1}, "\ud83e") is None


@pytest.mark.parametrize("keyword", ["$ref", "$schema"])
def test_nothing_is_fetched(keyword, tmp_path):
    file = tmp_path / "schema.json"
    file.write_text('{"type": "string"}')
    assert violation({keyword: file.as_uri()}, 1) is None
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert violation({keyword: f"http://127.0.0.1:{server.getsockname()[1]}/s"}, 1) is None
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
