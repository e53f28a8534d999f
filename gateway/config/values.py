"""The kinds of value that config keys take, each with its checks."""

import base64
import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field

from catalog import PRESET_NAMES
from gateway.config.problems import suggest

MAX_NAME = 200  # characters of a name that a client sends

Seconds = Annotated[float, Field(gt=0, le=86_400)]
CacheSeconds = Annotated[int, Field(ge=0, le=86_400)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Usd = Annotated[Decimal, Field(ge=0, le=1_000_000_000)]
Amount = Annotated[int, Field(ge=0, le=10**18, strict=True)]
UpstreamId = Annotated[str, Field(min_length=1, max_length=300)]
Names = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=1_000)]


def _secret(text: str) -> str:
    text = text.strip()
    if not re.fullmatch(r"[!-~]{1,8192}", text):
        raise ValueError("a key must be printable ASCII with no spaces inside, and not empty")
    return text


def _url(text: str) -> str:
    text = text.strip()
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// URL")
    if not text.isprintable() or " " in text or parts.fragment:
        raise ValueError("must hold no spaces, control characters or fragment")
    if parts.username or parts.password:
        raise ValueError("must hold no user name or password, which would be shown and logged")
    return text


def _preset(name: str) -> str:
    if name not in PRESET_NAMES:
        raise ValueError(f"unknown preset{suggest(name, PRESET_NAMES)}")
    return name


def _region(name: str) -> str:
    """It becomes part of a host name."""
    if not re.fullmatch(r"[a-z]{2,20}(-[a-z]{1,20}){0,3}-?\d{0,2}(?<!-)", name, re.ASCII):
        raise ValueError("must be a region, such as us-east-1 or europe-west4")
    return name


def _project(name: str) -> str:
    """It becomes part of a path. An old project has its domain before it."""
    if not re.fullmatch(r"([a-z0-9.-]{1,100}:)?[a-z0-9][a-z0-9-]{0,62}", name):
        raise ValueError("must be the id or the number of a project, and not its name")
    return name


def _alias(name: str) -> str:
    if not name or name != name.strip() or not name.isprintable():
        raise ValueError("an alias must be printable and not empty, with no space around it")
    return name


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError("unknown time zone; write a name such as Europe/Paris") from None
    return name


def _variable(name: str) -> str:
    # The value is not repeated: people paste the key itself here.
    if not re.fullmatch(r"[A-Za-z_]\w{0,127}", name, re.ASCII):
        raise ValueError("must be the name of an environment variable, not its value")
    if re.fullmatch(r"TALLYGATE_(ADMIN_KEY|MASTER_KEY.*|METRICS_KEY|OIDC_.*|\w+_URL)", name):
        raise ValueError("must not be one of the gateway's own secrets")
    return name


def signing_key(secret: str) -> bytes:
    """A webhook's secret is base64 if it has the prefix that Standard Webhooks gives it."""
    text = secret.removeprefix("whsec_")
    try:
        return secret.encode() if text == secret else base64.b64decode(text, validate=True)
    except ValueError:
        raise ValueError("begins with whsec_, so the rest must be base64") from None


def _no_bare_year(given: Any) -> Any:
    """Pydantic would read 2027 or 20270630 as seconds, which is a moment in 1970."""
    if isinstance(given, str) and re.fullmatch(r"\s*\d{1,8}\s*", given):
        raise ValueError("must be a date such as 2027-06-30, a time, or Unix seconds")
    return given


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _switch_or_folder(value: object) -> object:
    if value == "" or not isinstance(value, bool | str):
        raise ValueError("must be true, false or the path of a folder")
    return value


Secret = Annotated[str, AfterValidator(_secret), Field(json_schema_extra={"writeOnly": True})]
Url = Annotated[str, Field(max_length=2_000), AfterValidator(_url)]
PresetName = Annotated[
    str, AfterValidator(_preset), Field(json_schema_extra={"enum": list(PRESET_NAMES)})
]
Aliases = Annotated[
    list[Annotated[str, Field(max_length=MAX_NAME), AfterValidator(_alias)]], Field(max_length=100)
]
Region = Annotated[str, AfterValidator(_region)]
Project = Annotated[str, AfterValidator(_project)]
Variable = Annotated[str, AfterValidator(_variable)]
Moment = Annotated[datetime, BeforeValidator(_no_bare_year), AfterValidator(_aware)]
TimeZone = Annotated[str, AfterValidator(_zone)]
SwitchOrFolder = Annotated[bool | str, BeforeValidator(_switch_or_folder)]
