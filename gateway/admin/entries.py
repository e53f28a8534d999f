"""Providers, models, routes, plans, users and webhooks: the same five routes for each."""

import asyncio
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, Field, GetJsonSchemaHandler, PlainValidator, create_model
from pydantic_core import CoreSchema
from starlette.responses import Response

from catalog.schema import ModelFacts
from gateway.admin.context import Admin, find
from gateway.admin.paging import Page
from gateway.admin.pricing import Pricing, price_warnings, pricing_of
from gateway.admin.rehearsal import WriteQuery, rehearse, side_effects
from gateway.admin.removal import Group, grouped, still_used
from gateway.admin.router import admin_router
from gateway.admin.search import SearchQuery, UserQuery, search
from gateway.admin.versions import Expected, Precondition, version_of
from gateway.api.replies import reply
from gateway.config.belongings import belongings
from gateway.config.dead_settings import SettingWarning, dead_settings
from gateway.config.entries import (
    API,
    DISCOVERED,
    SECRET_FIELDS,
    SHAPES,
    TABLES,
    Entry,
    Kind,
    new_entry,
)
from gateway.config.problems import validated
from gateway.config.reconciling import models_named_by
from gateway.config.routes import AUTO
from gateway.config.schema import RouteSpec
from gateway.config.search_index import searchable
from gateway.config.snapshot import Entries, Snapshot
from gateway.config.views import READ_ONLY, show
from gateway.core.conversation import Json
from gateway.core.errors import ConfigError, RequestError
from gateway.store.config_store import Edit

# These are alternative sources of one secret, so setting one clears the others.
_SECRET_SOURCES = {*SECRET_FIELDS, "api_key_env", "secret_env"} - {"headers"}
_READ_ONLY = {*READ_ONLY, "warnings", "pricing"}

router = admin_router()


class EntryView(BaseModel):
    """What the view of every kind of entry begins with."""

    name: str
    origin: str = Field(
        description="`api`, `environment`, `discovered`, or the path of the config file"
    )
    warnings: list[SettingWarning] = Field(
        [], description="Settings without effect. It is left out if there are none"
    )


class ResolvedDeployment(ModelFacts):
    """A further deployment of a model, as it is in force."""

    provider: str
    upstream: str
    weight: float
    exchange_rate: str | None


class Deleted(BaseModel):
    """Confirms that an entry was removed."""

    deleted: bool


class Removal(Deleted):
    """Only a dry run has the lists."""

    also: list[Group] = Field(default=[], description="What is deleted with it")
    warnings: list[SettingWarning] = Field(default=[], description="What it leaves without effect")


class _MergePatch:
    """Describes a body as any subset of a model's keys."""

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        properties = handler.resolve_ref_schema(handler(core))["properties"]
        return {"type": "object", "description": "A JSON merge patch", "properties": properties}


@cache
def _view_model(kind: Kind) -> type[EntryView]:
    """The model of what `show` returns: the keys of the kind's spec, without the secrets."""
    spec = SHAPES[kind]
    fields: dict[str, Any] = {
        name: field.annotation
        for name, field in spec.model_fields.items()
        if name not in SECRET_FIELDS
    }
    if kind == "providers":
        fields["keys"] = Annotated[int, Field(description="How many API keys it has")]
        fields["header_names"] = Annotated[list[str], Field(description="Of its `headers`")]
    if kind == "models":
        fields["pricing"] = Pricing
        described = Field(description="Its `deployments`, with what they inherit")
        fields["resolved_deployments"] = Annotated[list[ResolvedDeployment], described]
        described = Field(description="Units of its price's `currency` for a dollar")
        fields["exchange_rate"] = Annotated[str | None, described]
    name, doc = spec.__name__.removesuffix("Spec"), f"One of the {kind}, without its secrets."
    return create_model(name, __base__=EntryView, __doc__=doc, **fields)


def _add_routes(kind: Kind) -> None:
    spec, view = SHAPES[kind], _view_model(kind)
    page = Page[view]  # type: ignore[valid-type]
    # A body is validated after it is merged with the stored entry, which may supply required keys.
    unvalidated = PlainValidator(dict, json_schema_input_type=spec)

    async def list_entries(admin: Admin, query: Annotated[SearchQuery, Query()]) -> page:
        snapshot, entries = admin.snapshot, _listed(admin, kind)
        index = snapshot.search_index.get(kind)
        among = index.values() if index else map(searchable, entries.values())
        names, cursor = await search(among, query)
        return page(data=[_shown(entries[name], snapshot) for name in names], next=cursor)

    async def list_users(admin: Admin, query: Annotated[UserQuery, Query()]) -> page:
        return await list_entries(admin, query)

    async def get_entry(admin: Admin, name: str) -> Response:
        return _answer(_read(admin, kind, name), admin.snapshot)

    async def put_entry(
        admin: Admin,
        name: str,
        query: Annotated[WriteQuery, Query()],
        expected: Expected,
        body: Annotated[Json, unvalidated],
    ) -> Response:
        make = partial(_replaced, kind, name, body, expected)
        return await _write(admin, kind, name, query, make)

    async def patch_entry(
        admin: Admin,
        name: str,
        query: Annotated[WriteQuery, Query()],
        expected: Expected,
        body: Annotated[Json, unvalidated, _MergePatch()],
    ) -> Response:
        make = partial(_patched, kind, name, body, expected)
        return await _write(admin, kind, name, query, make)

    async def delete_entry(
        admin: Admin, name: str, query: Annotated[WriteQuery, Query()], expected: Expected
    ) -> Removal:
        edit = partial(_removals, admin, kind, name, expected)
        try:
            return await (_rehearse_removal if query.dry_run else _delete)(admin, edit)
        except ConfigError as error:
            entries = admin.snapshot.entries
            target = find(entries, kind, name)  # a plan's dependants are among all the users
            raise await asyncio.to_thread(still_used, entries, target, error) from None

    one, noun = f"/{kind}/{{name:path}}", kind.removesuffix("s")
    for method, path, handler, response, name in (
        ("GET", f"/{kind}", list_users if kind == "users" else list_entries, page, f"list_{kind}"),
        ("GET", one, get_entry, view, f"get_{noun}"),
        ("PUT", one, put_entry, view, f"create_or_replace_{noun}"),
        ("PATCH", one, patch_entry, view, f"update_{noun}"),
        ("DELETE", one, delete_entry, Removal, f"delete_{noun}"),
    ):
        router.add_api_route(
            path,
            handler,
            methods=[method],
            name=name,
            summary=name.replace("_", " ").capitalize(),
            response_model=response,
            response_model_exclude_unset=True,  # a default that is written back would override
        )


def _read(admin: Admin, kind: Kind, name: str) -> Entry:
    return _existing(admin.with_discovered(admin.snapshot.entries), kind, name)


def _shown(entry: Entry, snapshot: Snapshot, *more: SettingWarning) -> EntryView:
    fields = show(entry, snapshot)
    if entry.kind == "models":
        fields["pricing"] = pricing_of(entry, snapshot)
    if warnings := [*dead_settings(entry, snapshot), *more]:
        fields["warnings"] = warnings
    return _view_model(entry.kind)(**fields)


def _answer(entry: Entry, snapshot: Snapshot, *more: SettingWarning) -> Response:
    body = _shown(entry, snapshot, *more).model_dump(exclude_unset=True)
    return reply(body, headers={"etag": version_of(entry)})


async def _write(
    admin: Admin, kind: Kind, name: str, query: WriteQuery, make: Callable[[Entries], Entry]
) -> Response:
    before, edit = admin.snapshot, partial(_written, admin, make)
    if query.dry_run:
        after, (*_, entry) = await rehearse(before, edit)
        others = await side_effects(before, after, entry)
    else:
        await admin.change(edit)
        after, entry, others = admin.snapshot, _read(admin, kind, name), []
    return _answer(entry, after, *price_warnings(entry, before, after), *others)


def _listed(admin: Admin, kind: Kind) -> dict[str, Entry]:
    """Without the names that a variable brings in for models that its server lacks."""
    snapshot = admin.snapshot
    entries = admin.with_discovered(snapshot.entries)[kind]
    if kind != "models":
        return entries
    return {
        name: e for name, e in entries.items() if not snapshot.is_withdrawn(snapshot.models[name])
    }


def _written(admin: Admin, make: Callable[[Entries], Entry], stored: Entries) -> list[Entry]:
    """A discovered model that the entry names is stored too, so that the name always resolves."""
    entries = admin.with_discovered(stored)
    entry = make(entries)
    named = (entries["models"].get(name) for name in sorted(models_named_by(entry)))
    found = (each for each in named if each and each.origin == DISCOVERED)
    return [*(Entry("models", each.name, each.spec) for each in found), entry]


def _replaced(kind: Kind, name: str, body: Json, expected: Precondition, entries: Entries) -> Entry:
    old = entries[kind].get(name)
    expected.check(name, old or (_unwritten(kind, name) if expected.if_match else None))
    # Secrets cannot be read back, so writing back what was read must not lose them.
    stored = _editable(old).written() if old else {}
    kept = {key: stored[key] for key in stored.keys() & {*SECRET_FIELDS, "owner", "anchor"}}
    if body.get("headers") is not None:
        kept.pop("headers", None)  # or the new ones would be merged into them
    return _rewritten(kind, name, kept, _without_nulls(_writable(body)), old)


def _patched(kind: Kind, name: str, body: Json, expected: Precondition, entries: Entries) -> Entry:
    old = _editable(_existing(entries, kind, name))
    expected.check(name, old)
    return _rewritten(kind, name, old.written(), _writable(body), old)


def _removals(
    admin: Admin, kind: Kind, name: str, expected: Precondition, entries: Entries
) -> list[Entry]:
    """The entry itself comes first."""
    if name not in entries[kind] and _unwritten(kind, name):
        raise RequestError(404, "not_found", f"{name} is built in, and has no settings of yours.")
    targets = [find(admin.with_discovered(entries), kind, name)]
    expected.check(name, targets[0])
    if targets[0].origin == DISCOVERED:
        message = f"{name} is served because {targets[0].spec.provider} holds it."
        raise RequestError(409, "conflict", f"{message} Remove it there.")
    if kind == "users":
        targets += _owned_by(entries, name)
    if kind == "routes" and name in entries["fits"]:
        targets.append(entries["fits"][name])
    return [Entry(_editable(entry).kind, entry.name, None) for entry in targets]


async def _rehearse_removal(admin: Admin, edit: Edit) -> Removal:
    before = admin.snapshot
    after, (target, *others) = await rehearse(before, edit)
    warnings = await side_effects(before, after, target)
    also = grouped((entry.kind, entry.name) for entry in others)
    return Removal(deleted=False, also=also, warnings=warnings)


async def _delete(admin: Admin, edit: Edit) -> Removal:
    users = [entry.account_id for entry in await admin.change(edit) if entry.kind == "users"]
    if users:
        await admin.services.recorder.catch_up()  # writes queued captures, so they are erased too
    for user in users:
        await admin.services.blobs.erase(user)
        await admin.services.feedback.erase(user)
    return Removal(deleted=True)


def _unwritten(kind: Kind, name: str) -> Entry | None:
    """`auto` exists before anyone has written it."""
    return Entry(kind, name, RouteSpec()) if (kind, name) == ("routes", AUTO) else None


def _existing(entries: Entries, kind: Kind, name: str) -> Entry:
    return entries[kind].get(name) or _unwritten(kind, name) or find(entries, kind, name)


def _editable(entry: Entry) -> Entry:
    if entry.from_file:
        message = f"{entry.kind}.{entry.name} belongs to the file {entry.origin}. Edit it there."
        raise RequestError(409, "conflict", message)
    return entry


def _writable(body: Json) -> Json:
    return {key: value for key, value in body.items() if key not in _READ_ONLY}


def _without_nulls(body: Json) -> Json:
    return {key: value for key, value in body.items() if value is not None}


def _rewritten(kind: Kind, name: str, stored: Json, patch: Json, old: Entry | None) -> Entry:
    if any(patch.get(key) for key in _SECRET_SOURCES):
        stored = {key: value for key, value in stored.items() if key not in _SECRET_SOURCES}
    data = merged(stored, patch)
    if old is None:
        return new_entry(kind, name, data)
    return Entry(kind, name, validated(SHAPES[kind], data, f"{kind}.{name}"), API)


def merged(stored: Any, patch: Any) -> Any:
    """A JSON merge patch: objects merge, and null removes."""
    if type(patch) is not dict:
        return patch
    base = stored if type(stored) is dict else {}
    result = base | {key: merged(base.get(key), value) for key, value in patch.items()}
    return _without_nulls(result)


def _owned_by(entries: Entries, user: str) -> list[Entry]:
    end_users = [entry for entry in entries["users"].values() if entry.spec.owner == user]
    return end_users + belongings(entries, {user, *(entry.name for entry in end_users)})


for _kind in TABLES:
    _add_routes(_kind)
