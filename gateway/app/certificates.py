"""Reads the trusted certificates once in a start, and beside other work, since that is slow."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from gateway.core.tls import tls_context

_BUNDLE = "SSL_CERT_FILE"


@contextmanager
def loading_certificates() -> Iterator[None]:
    """Prepares `tls_context` during the block. Its thread ends with it, before workers fork."""
    # Importing aiohttp would read the bundle twice, for default contexts that no call uses.
    with _without_bundle():
        import_module("gateway.upstream.connector")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(tls_context)  # it releases the GIL; a failure comes again at its first use
        yield


@contextmanager
def _without_bundle() -> Iterator[None]:
    given = os.environ.get(_BUNDLE)
    os.environ[_BUNDLE] = os.devnull
    try:
        yield
    finally:
        if given is None:
            del os.environ[_BUNDLE]
        else:
            os.environ[_BUNDLE] = given
