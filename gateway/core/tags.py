"""The labels that a client puts on a request, to find its cost by."""

from collections.abc import Iterable

from gateway.core.errors import invalid

MAX_TAGS = 10
MAX_TAG_BYTES = 64
MAX_WRITTEN = 2_000  # characters or items, with any blanks and repeats


def parse_tags(field: str, written: object, known: str | None = None) -> str | None:
    """A list or a text with commas, added to `known`. As stored: sorted, and joined by commas."""
    items = [written] if type(written) is str else written
    if not isinstance(items, list) or len(items) > MAX_WRITTEN or not _are_texts(items):
        raise invalid(field, "must be a list of tags, or tags with commas between them")
    if sum(map(len, items)) > MAX_WRITTEN:
        raise invalid(field, f"must be at most {MAX_WRITTEN} characters")
    tags = {tag.strip() for item in items for tag in item.split(",")} - {""}
    if not all(tag.isprintable() and len(tag.encode()) <= MAX_TAG_BYTES for tag in tags):
        raise invalid(field, f"takes tags of printable characters, at most {MAX_TAG_BYTES} bytes")
    tags.update(split_tags(known))
    if len(tags) > MAX_TAGS:
        raise invalid(field, f"gives the request more than {MAX_TAGS} tags")
    return ",".join(sorted(tags)) or None


def split_tags(stored: str | None) -> list[str]:
    return stored.split(",") if stored else []


def _are_texts(items: Iterable[object]) -> bool:
    return all(type(item) is str for item in items)
