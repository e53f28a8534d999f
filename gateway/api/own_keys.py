"""`/v1/me/keys`: a user's own API keys, where the plan has `self_service`."""

from datetime import UTC, datetime

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from gateway.accounts.key_models import check_limits, resolve_models
from gateway.accounts.keys import new_key, revocation
from gateway.accounts.own_keys import is_live, make_room, managed_by, narrowed
from gateway.accounts.principal import Principal
from gateway.api.me import principal_of
from gateway.api.replies import json_body, reply, services_of
from gateway.config.account_specs import KeyRequest
from gateway.config.entries import Entry
from gateway.config.problems import validated
from gateway.config.snapshot import Entries, Snapshot
from gateway.core.conversation import Json
from gateway.core.errors import ConfigError, RequestError, invalid, quoted

MAX_KEY_BYTES = 8_192  # of a key's options, as JSON

_SHOWN = ("label", "service", "models", "created_at", "expires_at", "revoked_at", "made_by")


async def list_keys(request: Request) -> Response:
    principal = await _manager(request)
    keys = _managed(services_of(request).config_store.snapshot, principal)
    return reply({"data": [_show(key, principal) for key in keys], "next": None})


async def create_key(request: Request) -> Response:
    config_store, principal = services_of(request).config_store, await _manager(request)
    asked = validated(KeyRequest, await json_body(request, *principal.consumer))
    if len(asked.model_dump_json(exclude_unset=True).encode()) > MAX_KEY_BYTES:
        raise invalid(
            "limits" if asked.limits else "models", f"make the key over {MAX_KEY_BYTES} bytes"
        )
    snapshot = config_store.snapshot
    asked = _resolved(snapshot, principal.user, asked)
    fresh, secret = new_key(principal.user, asked)

    def changes(entries: Entries, keys: list[Entry]) -> list[Entry]:
        made = narrowed(_caller(entries, principal), asked, fresh)
        return [made, *make_room(keys)]

    def edit(entries: Entries) -> list[Entry]:
        if entries["keys"] is snapshot.entries["keys"]:
            return planned
        keys = [key for key in entries["keys"].values() if key.spec.user == principal.user]
        return changes(entries, keys)

    # Before the change's turn, so that a refusal never takes one and a change is seldom long.
    planned = changes(snapshot.entries, snapshot.key_holders.get(principal.user, []))
    made, *_ = await config_store.change(edit, principal.key_id)
    return reply(_show(made, principal) | {"key": secret})


async def revoke_key(request: Request) -> Response:
    config_store, principal = services_of(request).config_store, await _manager(request)
    name = request.path_params["name"]
    missing = RequestError(404, "not_found", f"You have no key {quoted(name)}.")
    key = next((k for k in _managed(config_store.snapshot, principal) if k.name == name), None)
    if key is None:
        raise missing

    def edit(entries: Entries) -> list[Entry]:
        nonlocal key
        if (stored := entries["keys"].get(name)) is None:
            raise missing
        changes = revocation(stored)
        key = changes[0] if changes else stored
        return changes

    if not key.spec.revoked_at:
        await config_store.change(edit, principal.key_id)
    return reply(_show(key, principal))


def _resolved(snapshot: Snapshot, user: str, asked: KeyRequest) -> KeyRequest:
    try:
        check_limits(snapshot, asked.limits)
        models = asked.models and resolve_models(snapshot, user, asked.models)
    except ConfigError as error:  # its suggestion could name a model that the user may not see
        raise ConfigError(error.key, error.cause.partition("; did you mean")[0]) from None
    return asked.model_copy(update={"models": models})


async def _manager(request: Request) -> Principal:
    principal = await principal_of(request)
    if principal.user != principal.key.user:
        message = "A service key cannot manage keys for an end user. Name no end user."
        raise RequestError(403, "user_not_allowed", message)
    if not principal.plan.spec.self_service:
        raise RequestError(403, "field_not_allowed", "Your plan does not let you manage keys.")
    return principal


def _caller(entries: Entries, principal: Principal) -> Entry:
    """As it is now: it may have been revoked or narrowed while the body was read."""
    key = entries["keys"].get(principal.key_id)
    if key is None or not is_live(key.spec, datetime.now(UTC)):
        raise RequestError(401, "invalid_api_key", "This API key is not valid.")
    return key


def _managed(snapshot: Snapshot, principal: Principal) -> list[Entry]:
    caller = _caller(snapshot.entries, principal)
    return managed_by(caller, snapshot.key_holders[principal.user])


def _show(key: Entry, principal: Principal) -> Json:
    return {
        "id": key.name,
        **key.spec.model_dump(mode="json", include=set(_SHOWN)),
        "limits": [limit.model_dump(mode="json", exclude_none=True) for limit in key.spec.limits],
        "is_current": key.name == principal.key_id,
    }


ROUTES = [
    Route("/v1/me/keys", list_keys),
    Route("/v1/me/keys", create_key, methods=["POST"]),
    Route("/v1/me/keys/{name}", revoke_key, methods=["DELETE"]),
]
