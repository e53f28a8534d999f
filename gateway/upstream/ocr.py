"""Read the text in inline images with RapidOCR, for models that cannot see.

- Only bytes in the request are read: no URL is fetched, no path opened, nothing downloaded.
- One image is read at a time, off the event loop, and users take turns.
- The number and size of images, and the wait for them, are bounded.
- Text is cached by the image's digest, so a conversation's history is read once.
"""

import asyncio
import base64
import hashlib
import io
import os
import threading
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from gateway.core.conversation import Message, Part, Result, Text, is_inline_image, leaves
from gateway.core.fair_cache import FairCache
from gateway.core.shares import MIB, Consumer
from gateway.core.turns import FairWorker

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_IMAGES = 32  # distinct images in a request
MAX_BYTES = 20_000_000
MAX_PIXELS = 25_000_000
MAX_WAITING = 8  # requests of one user
CACHE_BYTES = 8 * MIB
CACHE_SECONDS = 86_400
FORMATS = ("PNG", "JPEG", "GIF", "WEBP")

_MAX_SIDE = 2_000
_MAX_ASPECT_RATIO = 3


class Ocr:
    """Replaces inline images with the text in them, on one worker thread."""

    def __init__(self, wait: float = 60) -> None:
        self.available = all(find_spec(name) for name in ("rapidocr", "onnxruntime"))
        self._wait = wait
        self._worker = FairWorker("ocr", MAX_WAITING)
        self._engine: Any = None
        self._cache_lock = threading.Lock()
        self._cache: FairCache[bytes] = FairCache(CACHE_BYTES)

    async def transcribe(self, messages: list[Message], consumer: Consumer) -> list[Message]:
        """The messages with labelled text in place of each inline image. Other images stay.

        Raises ValueError for images that cannot be read, TimeoutError when too busy, and
        RuntimeError when RapidOCR does not work.
        """
        parts = (part for message in messages for part in leaves(message.parts))
        urls = list(dict.fromkeys(part.url for part in parts if is_inline_image(part)))
        if not urls:
            return messages
        if len(urls) > MAX_IMAGES:
            raise ValueError(f"there are {len(urls)} images, and OCR reads at most {MAX_IMAGES}")
        async with asyncio.timeout(self._wait):
            texts = {url: await self._text_of(url, consumer) for url in urls}
        return [
            message.with_parts([_replace(part, texts) for part in message.parts])
            if any(map(is_inline_image, leaves(message.parts)))
            else message
            for message in messages
        ]

    async def _text_of(self, url: str, consumer: Consumer) -> str:
        if len(url) * 3 // 4 > MAX_BYTES:
            raise ValueError(f"an image is over {MAX_BYTES // 10**6} MB")
        digest = await asyncio.to_thread(_digest, url)
        if text := self._cached(digest):
            return text
        return await self._worker.run(consumer, partial(self._read, url, digest, consumer))

    def _cached(self, digest: str) -> str | None:
        with self._cache_lock:
            text = self._cache.get(digest)
        return text.decode() if text else None

    def _read(self, url: str, digest: str, consumer: Consumer) -> str:
        """Runs on the worker. It caches the text, so a retry after a timeout finds it."""
        if text := self._cached(digest):
            return text
        image = _scale_and_pad(_decode(url))
        try:
            self._engine = self._engine or _load_engine()
            lines = getattr(self._engine(image), "txts", None) or ()
        except Exception as error:
            raise RuntimeError(f"RapidOCR failed ({type(error).__name__})") from error
        text = _label("\n".join(lines))
        with self._cache_lock:
            self._cache.put(digest, text.encode(), CACHE_SECONDS, consumer)
        return text


def _replace(part: Part, texts: dict[str, str]) -> Part:
    if type(part) is Result and any(map(is_inline_image, part.parts)):
        return structs.replace(part, parts=[_replace(inner, texts) for inner in part.parts])
    return Text(texts[part.url]) if is_inline_image(part) else part


def _label(text: str) -> str:
    if not text:
        return "[An image was here. You cannot see it, and OCR found no text in it.]"
    opening = "[An image was here. You cannot see it; OCR read this text in it, perhaps wrongly:]"
    return f"{opening}\n{text}\n[End of the image's text.]"


def _digest(url: str) -> str:
    return hashlib.sha256(url.encode("utf-8", "surrogatepass")).hexdigest()


def _decode(url: str) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        data = base64.b64decode(url.partition(",")[2] + "==")
    except ValueError:
        raise ValueError("an image is not valid base64") from None
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
        if image.width * image.height <= MAX_PIXELS:  # known from the header, before decoding
            return ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        pass
    except UnidentifiedImageError:
        raise ValueError("an image is not a PNG, JPEG, GIF or WebP") from None
    except Exception as error:  # each of Pillow's decoders raises different errors
        raise ValueError("an image is damaged or cut short") from error
    raise ValueError(f"an image is over {MAX_PIXELS // 10**6} million pixels")


def _scale_and_pad(image: "Image") -> "Image":
    """RapidOCR enlarges the short side, so a very narrow image would take gigabytes."""
    from PIL import Image, ImageStat

    image.thumbnail((_MAX_SIDE, _MAX_SIDE))
    min_side = max(max(image.size) // _MAX_ASPECT_RATIO, 32)
    alpha = image.getchannel("A")
    # Light text on a transparent background would be invisible on white.
    foreground = ImageStat.Stat(image.convert("L"), alpha)
    light = foreground.sum[0] > 200 * foreground.count[0] and alpha.getextrema()[0] == 0
    size = (max(image.width, min_side), max(image.height, min_side))
    padded = Image.new("RGB", size, "black" if light else "white")
    padded.paste(image, mask=alpha)
    return padded


def _load_engine() -> Any:
    # ONNX Runtime reports usage to its maker unless this is set before it loads.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import rapidocr

    # RapidOCR downloads any model whose path is not given, so name the ones in its wheel.
    models = Path(rapidocr.__file__).with_name("models")
    settings: dict[str, Any] = {
        f"{step}.model_path": str(min(models.glob(f"*_{step.lower()}_*.onnx")))
        for step in ("Det", "Cls", "Rec")
    }
    settings["Global.log_level"] = "error"
    settings["EngineConfig.onnxruntime.intra_op_num_threads"] = 1  # the other cores are for serving
    return rapidocr.RapidOCR(params=settings)
