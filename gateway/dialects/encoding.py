"""Encodes each segment of a provider's history once, from what we parsed and rendered."""

from msgspec import Raw

from gateway.core import codec
from gateway.core.conversation import Json
from gateway.core.segments import Segment, Segmented


def with_encoded_history(fields: Json) -> Json:
    """The same body, with bytes in place of a history in segments. The encoder copies those."""
    if Segmented not in map(type, fields.values()):
        return fields
    # The encoder's way with half a surrogate pair takes no `Raw`, so no other value may need it.
    return {
        name: [segment.derive(_encoded).items[0] for segment in value.segments]
        if type(value) is Segmented
        else Raw(codec.encode(value))
        for name, value in fields.items()
    }


def _encoded(items: list[Json]) -> Segment[Raw]:
    data = codec.encode(items)[1:-1]  # without the array's brackets, or the encoder's spare room
    return Segment([Raw(data)], len(data))
