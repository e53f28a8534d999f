"""Conditional writes, as in HTTP: an entry's `ETag`, with `If-Match` and `If-None-Match`."""

import hashlib
import json
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Header

from gateway.config.entries import SECRET_FIELDS, Entry
from gateway.core.errors import RequestError


def version_of(entry: Entry) -> str:
    """Every node gives the same. Secrets are left out, or a reader could test guesses at them."""
    written = entry.written()
    public = {key: value for key, value in written.items() if key not in SECRET_FIELDS}
    secrets = sorted(written.keys() & SECRET_FIELDS), sorted(written.get("headers") or ())
    text = json.dumps([entry.generation, public, secrets], sort_keys=True)
    return f'"{hashlib.sha256(text.encode()).hexdigest()[:20]}"'


@dataclass(frozen=True)
class Precondition:
    """What a write expects of the entry that it replaces."""

    if_match: Annotated[str | None, Header(description="The `ETag` that was read")] = None
    if_none_match: Annotated[str | None, Header(description="`*`: only create")] = None

    def check(self, name: str, current: Entry | None) -> None:
        """Call it inside the edit, which sees what every node has written."""
        if current and self.if_none_match and _matches(self.if_none_match, current):
            raise RequestError(412, "precondition_failed", "That name is taken.", param="name")
        if self.if_match and not (current and _matches(self.if_match, current)):
            what = "changed" if current else "deleted"
            message = f"{name} was {what} after you read it, so nothing was saved."
            raise RequestError(412, "precondition_failed", message)


def _matches(header: str, entry: Entry) -> bool:
    # A proxy that compresses marks a tag as weak, and people leave out its quotes.
    tags = {tag.strip().removeprefix("W/").strip('"') for tag in header.split(",")}
    return not tags.isdisjoint(("*", version_of(entry).strip('"')))


Expected = Annotated[Precondition, Depends()]
