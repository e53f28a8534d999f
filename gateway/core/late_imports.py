"""Imports that a start leaves out, made without pausing the requests that are running."""

import asyncio
from importlib import import_module

# httpx and Starlette would import it on the event loop.
ANYIO_BACKEND = "anyio._backends._asyncio"

_imported: set[str] = set()  # `sys.modules` also has those that a thread is still importing


async def import_in_thread(name: str) -> None:
    """After this, an `import` statement for the module costs nothing."""
    if name not in _imported:
        await asyncio.to_thread(import_module, name)
        _imported.add(name)
