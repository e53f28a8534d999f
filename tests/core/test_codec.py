import pytest

from gateway.core import codec


def test_half_a_surrogate_pair_survives_a_round_trip():
    assert codec.decode(codec.encode({"a": "cut \ud83e"})) == {"a": "cut \ud83e"}


@pytest.mark.parametrize("data", [b"", b"NaN", b'"\xff"', b"[" * 100_000, b"9" * 9_000])
def test_whatever_is_not_json_is_a_value_error(data):
    with pytest.raises(ValueError):
        codec.decode(data)
