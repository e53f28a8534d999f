import asyncio
import json
import random
import time
from types import SimpleNamespace

from gateway.api.prefix_reuse import PrefixReuse
from gateway.core.shares import MIB, Consumer
from gateway.core.warnings import Warnings
from gateway.dialects import DIALECTS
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


def test_a_prefix_that_has_grown_since_it_was_counted_is_swept():
    """As one does whose request was cancelled while a thread was still rendering it."""
    cache = cache_of(8 * MIB)
    for seed in (1, 2):
        keep(cache, ANN, history(seed))
    _, prefix = cache.find(ANN.user, memoryview(history(1)))
    prefix.turns[0].own_bytes += MIB

    asyncio.run(cache.sweep())

    assert not found(cache, ANN, history(1))
    assert found(cache, ANN, history(2))


def test_a_services_end_users_have_their_own_prefixes_before_they_are_looked_up():
    cache, inbound = cache_of(8 * MIB), DIALECTS["chat"].inbound
    turns = [{"role": "user", "content": "Rain. " * 6_000}, {"role": "assistant", "content": "Oh."}]
    data = json.dumps({"model": "m", "messages": turns}).encode()

    def first_segment(end_user):
        context = SimpleNamespace(
            services=SimpleNamespace(prefixes=cache),
            principal=SimpleNamespace(account_id="shop", consumer=Consumer("shop", "shop")),
            snapshot=SimpleNamespace(settings=SimpleNamespace(end_user_headers=[])),
            headers={"x-tallygate-user": end_user},
            path="/v1/chat/completions",
        )
        reuse = PrefixReuse(context, inbound, inbound.history, data)
        _, prefix = reuse.decode(data, Warnings())
        reuse.leave(prefix, data)
        reuse.close()
        return prefix.turns[0]

    anns = first_segment("ann")

    assert first_segment("bob") is not anns
    assert first_segment("ann") is anns


def test_a_body_too_large_to_be_kept_is_not_cut_into_segments():
    settings = SimpleNamespace(prefix_cache_bytes=8 * MIB, end_user_headers=[])
    snapshot = SimpleNamespace(settings=settings)
    store = SimpleNamespace(snapshot=snapshot)
    context = SimpleNamespace(
        services=SimpleNamespace(prefixes=PrefixCache(), config_store=store),
        principal=SimpleNamespace(account_id="ann", consumer=ANN),
        snapshot=snapshot,
        headers={},
        path="/v1/chat/completions",
    )

    assert PrefixReuse.of(context, DIALECTS["chat"].inbound, bytes(MIB // 8))
    assert PrefixReuse.of(context, DIALECTS["chat"].inbound, bytes(MIB // 8 + 1)) is None
