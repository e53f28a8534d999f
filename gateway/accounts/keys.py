"""API keys: making one, and finding the principal of one that a client presents."""

import hashlib
import secrets
import time
from datetime import UTC, datetime

from gateway.accounts.principal import Principal, principal_for
from gateway.config.account_specs import KeyRequest, KeySpec
from gateway.config.entries import Entry
from gateway.config.snapshot import Snapshot
from gateway.core.errors import RequestError


def digest(key: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def new_key(user: str, request: KeyRequest) -> tuple[Entry, str]:
    secret = f"tg-{secrets.token_hex(24)}"
    return key_entry(user, request, digest(secret)), secret


def key_entry(user: str, request: KeyRequest, sha256: str) -> Entry:
    made = {"user": user, "digest": sha256, "created_at": datetime.now(UTC)}
    spec = KeySpec.model_validate(request.model_dump(include=set(KeyRequest.model_fields)) | made)
    return Entry("keys", f"key_{secrets.token_hex(8)}", spec)


def revocation(key: Entry) -> list[Entry]:
    """The change that revokes a key; none if it is revoked already."""
    revoked = key.spec.model_copy(update={"revoked_at": datetime.now(UTC)})
    return [] if key.spec.revoked_at else [Entry(key.kind, key.name, revoked)]


def presented_key(headers: dict[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and (key := bearer.strip()):
        return key
    return headers.get("x-api-key") or headers.get("api-key", "")


def authenticate(snapshot: Snapshot, headers: dict[str, str]) -> Principal:
    secret = presented_key(headers)
    entry = snapshot.keys_by_digest.get(digest(secret))
    principal = _principal_of_key(snapshot, entry) if entry else None
    if not secret:
        cause = "No API key was sent. Send one as `Authorization: Bearer KEY`."
    elif principal is None:
        cause = "This API key is not valid."
    elif principal.key.revoked_at:
        cause = "This API key was revoked."
    elif (end := principal.key.expires_at) and end.timestamp() <= time.time():
        cause = "This API key has expired."
    else:
        return principal.enabled()
    raise RequestError(401, "invalid_api_key", cause)


def _principal_of_key(snapshot: Snapshot, key: Entry) -> Principal | None:
    principal: Principal | None = snapshot.principals.get(key.name)
    if principal is None and (user := snapshot.entries["users"].get(key.spec.user)):
        principal = snapshot.principals[key.name] = principal_for(
            snapshot, key.name, key.spec, user
        )
    return principal
