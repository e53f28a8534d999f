"""What LiteLLM's listing routes answer: keys, users, teams, customers and so on."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from catalog.sync.documents import first_problem
from gateway.config.files import read_text
from gateway.config.values import Moment
from gateway.core.errors import ConfigError

MAX_EXPORT_BYTES = 256 * 2**20

_LISTS = ("keys", "users", "teams", "customers", "organizations", "budgets", "data")
_ROUTES = "/key/list, /user/list, /team/list, /organization/list, /customer/list or /budget/list"
_JSON_COLUMNS = ("budget_limits", "metadata", "model_max_budget")
_SPACE = re.compile(r"\s*")

Number = Annotated[Decimal, Field(ge=-(10**18), le=10**18)]


class Budget(BaseModel):
    """The limits that any row may have."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    budget_id: str | None = None
    max_budget: Number | None = None
    budget_duration: str | None = None
    budget_limits: list["Budget"] = []
    rpm_limit: int | None = None
    tpm_limit: int | None = None
    tpd_limit: int | None = None
    max_parallel_requests: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, row: Any) -> Any:
        """Its JSON columns may come as text, and as null where a list is meant."""
        if not isinstance(row, dict):
            return row
        row = {key: value for key, value in row.items() if value not in (None, "", "null")}
        texts = (key for key in _JSON_COLUMNS if isinstance(row.get(key), str))
        return row | {key: json.loads(row[key], parse_float=Decimal) or [] for key in texts}


class Row(Budget):
    """A key, a user, a team, a member of a team, an organization, or a customer."""

    token: str | None = None
    key_alias: str | None = None
    user_id: str | None = None
    user_email: str | None = None
    team_id: str | None = None
    team_alias: str | None = None
    organization_id: str | None = Field(
        None, validation_alias=AliasChoices("organization_id", "org_id")
    )
    organization_alias: str | None = None
    spend: Number = Decimal(0)
    models: list[str] = []
    allowed_routes: list[str] = []
    blocked: bool = False
    expires: Moment | None = None
    created_at: Moment | None = None
    deleted_at: Moment | None = None
    metadata: Any = None
    litellm_budget_table: Budget | None = None
    team_memberships: list["Row"] = []

    def meta(self, key: str) -> Any:
        return self.metadata.get(key) if isinstance(self.metadata, dict) else None


@dataclass
class Export:
    """The rows of all the files, each kind by its id. Of two with one id, the later holds."""

    keys: dict[str, Row] = field(default_factory=dict)
    users: dict[str, Row] = field(default_factory=dict)
    teams: dict[str, Row] = field(default_factory=dict)
    customers: dict[str, Row] = field(default_factory=dict)
    organizations: dict[str, Row] = field(default_factory=dict)
    budgets: dict[str, Row] = field(default_factory=dict)
    totals: dict[str, int] = field(default_factory=dict)  # how many LiteLLM says that it has

    def missing(self) -> Iterator[str]:
        for kind, total in self.totals.items():
            if (found := len(getattr(self, kind))) < total:
                yield f"the export has {found} of LiteLLM's {total} {kind}; add the other pages"


def oldest_first(rows: dict[str, Row]) -> list[tuple[str, Row]]:
    """So that a row which is newer than the last import takes no name from an older one."""

    def age(pair: tuple[str, Row]) -> tuple[float, str]:
        made: datetime | None = pair[1].created_at
        return made.timestamp() if made else 0, pair[0]

    return sorted(rows.items(), key=age)


def read_export(paths: list[Path]) -> Export:
    export = Export()
    for path in paths:
        try:
            for answer in _answers(read_text(path, MAX_EXPORT_BYTES)):
                _add(export, answer, "")
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            raise ConfigError(where, f"is not JSON: {error.msg}", str(path)) from None
        except RecursionError:
            raise ConfigError("", "is nested too deeply", str(path)) from None
        except (ValueError, ArithmeticError):
            raise ConfigError("", "holds a number too large to read", str(path)) from None
        except _Unreadable as error:
            raise ConfigError("", str(error), str(path)) from None
    return export


class _Unreadable(Exception):
    """The JSON is not a listing."""


def _answers(text: str) -> Iterator[Any]:
    """One after another, as a loop over the pages leaves them."""
    decoder, text, at = json.JSONDecoder(parse_float=Decimal), text.rstrip(), 0
    if not text:
        raise _Unreadable("is empty")
    while space := at < len(text) and _SPACE.match(text, at):
        answer, at = decoder.raw_decode(text, space.end())
        yield answer


def _add(export: Export, value: Any, where: str) -> None:
    if isinstance(value, list):
        for at, item in enumerate(value):
            _add(export, item, f"{where}[{at}]")
    elif isinstance(value, str) and "keys" in where:
        raise _Unreadable("lists keys without their settings; ask with return_full_object=true")
    elif not isinstance(value, dict):
        raise _Unreadable(f"{where or 'it'} is not from {_ROUTES}")
    elif found := _kind_of(value):
        try:
            row = Row.model_validate(value)
        except ValidationError as error:
            raise _Unreadable(first_problem(error, where or "row")) from None
        getattr(export, found[0])[str(value[found[1]])] = row
    elif lists := [name for name in _LISTS if isinstance(value.get(name), list | dict)]:
        for name in lists:
            _add(export, value[name], f"{where}.{name}".lstrip("."))
        total = value.get("total_count", value.get("total"))
        if isinstance(total, int) and len(lists) == 1 and lists != ["data"]:
            export.totals[lists[0]] = max(total, export.totals.get(lists[0], 0))
    elif value.keys() & {"error", "detail"}:
        raise _Unreadable("holds an error of LiteLLM's; export again, with its master key")
    else:
        raise _Unreadable(f"{where or 'it'} is not from {_ROUTES}")


def _kind_of(row: dict[str, Any]) -> tuple[str, str] | None:
    """With the field that is its id. Users and customers both have a `user_id`."""
    if row.get("token"):
        return "keys", "token"
    if row.keys() & {"key_name", "key_alias", "user_info"}:
        return None
    if row.get("user_id"):
        is_user = row.keys() & {"user_email", "user_role", "user_alias", "teams"}
        is_customer = row.keys() & {"alias", "blocked", "litellm_budget_table"}
        return "customers" if is_customer and not is_user else "users", "user_id"
    if row.get("team_id"):
        return "teams", "team_id"
    if row.get("organization_id"):
        return "organizations", "organization_id"
    return ("budgets", "budget_id") if row.get("budget_id") else None
