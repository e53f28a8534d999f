"""Named keys of the admin API, and the roles that they can have."""

from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from catalog.schema import Strict
from gateway.config.values import Moment

Role = Literal["viewer", "billing", "admin"]  # each may do all that the ones before it may
ROLES: tuple[Role, ...] = get_args(Role)


def _name(text: str) -> str:
    if not (text := text.strip()) or not text.isprintable():
        raise ValueError("must be printable and not empty")
    return text


class AdminKeyRequest(Strict):
    """Who a new admin key is for, and what it may do."""

    name: Annotated[str, Field(max_length=200), AfterValidator(_name)]
    role: Role


class AdminKeySpec(AdminKeyRequest):
    """A stored admin key, with a digest in place of its secret."""

    digest: str
    created_at: Moment
    revoked_at: Moment | None = None
