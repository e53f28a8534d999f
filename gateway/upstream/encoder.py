"""Fetches the optional sentence encoder, and shares it among requests.

- It loads in the background, and reads one request at a time off the event loop. Users take turns.
- A request waits a bounded time, and a user may have a bounded number waiting.
- Opinions are cached for each user, so a tool loop's request is read once.
"""

import asyncio
import hashlib
import logging
import threading
from array import array
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gateway.core.fair_cache import FairCache
from gateway.core.shares import MIB, Consumer
from gateway.core.turns import FairWorker
from gateway.routing.classifier.features import Features
from gateway.routing.classifier.opinions import FILES, MODEL, REVISION, Opinion, excerpt

if TYPE_CHECKING:
    from gateway.routing.classifier.encoder import Encoder

MAX_WAITING = 32  # requests of one user
MAX_WAIT_SECONDS = 1
CACHE_BYTES = 4 * MIB
CACHE_SECONDS = 3_600

_LIBRARIES = ("numpy", "safetensors", "tokenizers", "threadpoolctl", "huggingface_hub")

Source = str | Literal[True]  # a folder, or the hub

log = logging.getLogger(__name__)


class EncoderUnavailable(Exception):
    """The request must be routed without the encoder. The message is for the client."""


def check_encoder(source: Source) -> None:
    """Raises ValueError for what is wrong before anything is loaded."""
    if source is not True and (
        missing := [name for name in FILES if not Path(source, name).is_file()]
    ):
        raise ValueError(f"the folder {source} lacks {' and '.join(missing)}, of {MODEL}")
    if not all(map(find_spec, _LIBRARIES)):
        raise ValueError("the encoder needs an extra: pip install 'tallygate[encoder]'")


def load_encoder(source: Source, offline: bool) -> "Encoder":
    """It blocks, perhaps for a download. Raises ValueError."""
    check_encoder(source)
    from gateway.routing.classifier.encoder import Encoder

    return Encoder(_download(offline) if source is True else Path(source))


def _download(offline: bool) -> Path:
    from huggingface_hub import hf_hub_download

    try:
        paths = [
            hf_hub_download(MODEL, name, revision=REVISION, local_files_only=offline)
            for name in FILES
        ]
    except Exception as error:  # the hub's client raises its own errors, and its libraries'
        why = "it is not cached, and TALLYGATE_OFFLINE is set" if offline else error
        raise ValueError(f"cannot download {MODEL}: {why}") from error
    return Path(paths[0]).parent


class SharedEncoder:
    """The process's one encoder."""

    def __init__(self, source: Source, offline: bool) -> None:
        self.source: Source = source
        self.failed = False
        self._encoder: Encoder | None = None
        self._worker = FairWorker("encoder", MAX_WAITING)
        self._cache: FairCache[bytes] = FairCache(CACHE_BYTES)
        # A daemon, so that a download does not delay the process's exit.
        threading.Thread(target=self._load, args=(offline,), daemon=True).start()

    def _load(self, offline: bool) -> None:
        try:
            self._encoder = load_encoder(self.source, offline)
        except Exception as error:  # any other would leave it loading for ever
            self._fail(error)
        else:
            log.warning("The encoder has loaded.")  # the log leaves out lower levels

    def _fail(self, error: Exception) -> None:
        if not self.failed:
            log.error("Requests are routed without the encoder until a reload: %s", error)
        self.failed, self._encoder = True, None

    async def opinions(self, turns: list[Features], consumer: Consumer) -> dict[str, Opinion]:
        """By each turn's text. Raises EncoderUnavailable."""
        if (encoder := self._encoder) is None:
            raise EncoderUnavailable("it has failed" if self.failed else "it is loading")
        opinions: dict[str, Opinion] = {}
        now = asyncio.get_running_loop().time
        deadline = now() + MAX_WAIT_SECONDS
        for turn in turns:
            key = _key(turn, consumer)
            if cached := self._cache.get(key):
                opinions[turn.text] = array("d", cached).tolist()
                continue
            job = partial(encoder.opinion, turn)
            try:
                opinions[turn.text] = await self._worker.run(consumer, job, deadline - now())
            except TimeoutError:
                raise EncoderUnavailable("it is busy") from None
            except OSError as error:
                self._fail(error)
                raise EncoderUnavailable("it has failed") from None
            self._cache.put(key, array("d", opinions[turn.text]).tobytes(), CACHE_SECONDS, consumer)
        return opinions


def _key(turn: Features, consumer: Consumer) -> str:
    """It names the user, or a quick answer would tell that another had sent the same text."""
    return hashlib.sha256(repr((consumer, turn.length, excerpt(turn.text))).encode()).hexdigest()
