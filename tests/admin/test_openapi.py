import asyncio
import threading

from gateway.admin import routes


def test_the_description_is_made_once_and_off_the_event_loop(monkeypatch, request):
    threads = []
    monkeypatch.setattr(routes, "describe", lambda _: threads.append(threading.current_thread()))
    request.addfinalizer(routes._description.cache_clear)

    for _ in range(2):
        asyncio.run(routes.openapi(None))

    assert len(threads) == 1
    assert threading.current_thread() not in threads
