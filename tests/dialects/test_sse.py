import json
import random

import pytest

from gateway.core.errors import BadAnswer
from gateway.dialects import sse


def split(*pieces):
    splitter = sse.EventSplitter()
    return [data for piece in (*filter(None, pieces), b"") for data in splitter.feed(piece)]


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_only_data_comes_out_wherever_the_bytes_are_cut(end):
    text = "x\u2028y\u2029\x85雪".encode()
    lines = [b"\xef\xbb\xbfdata: " + text, b"", b": wait", b"", b":", b"id: 7", b"event: e"]
    stream = end.join([*lines, b"data:two", b"data: lines  ", b"", b"", b"data: unended"])
    expected = [text, b"two\nlines", b"unended"]

    assert split(*(bytes([byte]) for byte in stream)) == expected
    for at in range(len(stream)):
        assert split(stream[:at], stream[at:]) == expected


def test_any_bytes_split_the_same_in_one_piece_as_in_many():
    chance = random.Random(1)
    for _ in range(500):
        pieces = chance.choices([b"data:", b"\r", b"\n", b"\r\n", b"a", b":", b" ", b"\xe9"], k=30)
        assert split(*pieces) == split(b"".join(pieces))


def test_a_read_of_one_whole_event_splits_as_its_bytes_do_whatever_came_before():
    chance = random.Random(2)
    whole = [b'data: {"a":1}\n\n', b'event: e\ndata: {"b":2}\n\n', b"event: e\rdata: {}\n\n"]
    others = [b"data: {\r}\n\n", b"data: x\n", b"data: x\n\ndata: y\n", b"\r", b"\n", b": c", b"d"]
    for _ in range(500):
        pieces = chance.choices(whole + others, k=6)
        assert split(*pieces) == split(*(bytes([byte]) for byte in b"".join(pieces)))


@pytest.mark.parametrize("piece", [b"x" * 40, b"data: x\n" * 5])
def test_an_endless_event_is_refused(monkeypatch, piece):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 100)

    assert len(split(*[b"data: x\n\n"] * 100)) == 100
    with pytest.raises(BadAnswer, match="more than 100 bytes"):
        split(piece, piece, piece)


@pytest.mark.parametrize("text", ["x\u2028y\u2029z\x85\n", "cut \ud83e\u2028"])
def test_an_event_is_one_line_even_to_readers_that_split_at_unicode_breaks(text):
    line, blank = sse.event({"text": text}).decode().splitlines()

    assert (json.loads(line.removeprefix("data: ")), blank) == ({"text": text}, "")
