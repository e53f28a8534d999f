import random
import time

from gateway.core.shares import MIB, Consumer
from gateway.dialects.prefixes import Prefix, Written
from gateway.handler.prefix_cache import KEEP_SECONDS, PrefixCache, prefix_key

ANN, BOB = Consumer("ann", "ann"), Consumer("bob", "bob")


def cache_of(size):
    cache = PrefixCache()
    cache.resize(size)
    return cache


def history(seed, length=100_000):
    return random.Random(seed).randbytes(length)


def keep(cache, consumer, data):
    prefix = Prefix([Written([{}], data=data)])
    cache.keep(prefix_key(consumer.user, memoryview(data), len(data)), prefix, consumer)


def found(cache, consumer, data):
    entry = cache.find(consumer.user, memoryview(data))
    return entry and entry[1].turns[0].data


def test_a_prefix_is_found_in_a_longer_history_of_its_own_user():
    cache, opening = cache_of(8 * MIB), history("shared", 40_000)
    one, other = opening + history(1), opening + history(2)
    keep(cache, ANN, one)
    keep(cache, ANN, other)

    assert found(cache, ANN, one + history(3, 500_000)) == one
    assert found(cache, ANN, other + b"more") == other
    assert found(cache, BOB, one) is None


def test_a_user_keeps_their_latest_prefixes_within_half_of_the_cache():
    cache = cache_of(MIB)
    keep(cache, BOB, history("his"))
    for seed in range(20):
        keep(cache, ANN, history(seed))
    keep(cache, ANN, large := history("large", 200_000))

    assert [seed for seed in range(20) if found(cache, ANN, history(seed))] == [15, 16, 17, 18, 19]
    assert found(cache, BOB, history("his"))
    assert not found(cache, ANN, large)


def test_a_prefix_expires(monkeypatch):
    cache, later = cache_of(MIB), time.monotonic() + KEEP_SECONDS + 60
    keep(cache, ANN, history(1))
    monkeypatch.setattr(time, "monotonic", lambda: later)

    assert found(cache, ANN, history(1)) is None
