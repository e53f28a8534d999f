"""The `TALLYGATE_OIDC_*` variables: where operators sign in, and which role each one gets.

They are variables, and not stored configuration, so that no call to the admin API can change them.
"""

from collections.abc import Collection
from ipaddress import ip_address
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from gateway.config.admin_keys import Role
from gateway.config.values import Url
from gateway.core.errors import SetupError

PREFIX = "TALLYGATE_OIDC_"
MAX_SESSION_HOURS = 168


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _protected(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
        raise ValueError("must be an https:// URL, unless it is on loopback")
    if parts.query:
        raise ValueError("must hold no query")
    return url


def _listed(text: str) -> list[str]:
    return [value for part in text.split(",") if (value := part.strip())]


ProtectedUrl = Annotated[Url, AfterValidator(_protected)]
Values = Annotated[frozenset[str], NoDecode, BeforeValidator(_listed)]


class OidcSettings(BaseSettings):
    """The identity provider, this gateway as its client, and the claim's values for each role."""

    model_config = SettingsConfigDict(
        alias_generator=lambda name: PREFIX + name.upper(),
        case_sensitive=True,
        frozen=True,
        hide_input_in_errors=True,
        validate_default=False,
    )

    issuer: ProtectedUrl
    client_id: str
    client_secret: Annotated[str | None, Field(repr=False)] = None
    gateway_url: Annotated[ProtectedUrl, AfterValidator(lambda url: url.rstrip("/"))]
    scopes: str = "email profile"
    role_claim: str = "roles"
    admin: Values = frozenset()
    billing: Values = frozenset()
    viewer: Values = frozenset()
    session_hours: Annotated[float, Field(gt=0, le=MAX_SESSION_HOURS)] = 8

    @model_validator(mode="before")
    @classmethod
    def _trim(cls, values: dict[str, Any]) -> dict[str, Any]:
        return {name: value.strip() for name, value in values.items() if value.strip()}

    @classmethod
    def read(cls, environment: Collection[tuple[str, str]]) -> Self | None:
        """None if none of the variables is set. Those that are set must be complete."""
        given = {name for name, value in environment if name.startswith(PREFIX) and value.strip()}
        if not given:
            return None
        if unknown := given - {PREFIX + name.upper() for name in cls.model_fields}:
            raise SetupError(f"{min(unknown)} is not one of the variables of OIDC sign-in.")
        try:
            settings = cls()  # type: ignore[call-arg]
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            cause = "is required for OIDC sign-in" if first["type"] == "missing" else cause
            raise SetupError(f"{first['loc'][0]}: {cause}") from None
        if not settings.granting:
            raise SetupError(f"Nobody could sign in. Set {PREFIX}ADMIN, _BILLING or _VIEWER.")
        return settings

    @property
    def granting(self) -> frozenset[str]:
        """The claim's values that give some role."""
        return self.admin | self.billing | self.viewer

    def role_of(self, values: Collection[str]) -> Role | None:
        """The highest that any of a person's values gives."""
        if self.admin.intersection(values):
            return "admin"
        if self.billing.intersection(values):
            return "billing"
        return "viewer" if self.viewer.intersection(values) else None
