"""Who is calling, and who pays."""

import hashlib
import secrets
import time
from datetime import UTC, datetime

from msgspec import Struct

from gateway.config.entries import Entry
from gateway.config.plans import Plan, resolve_plan
from gateway.config.schema import KeyRequest, KeySpec, PlanSpec, UserSpec
from gateway.config.snapshot import Entries, Snapshot
from gateway.core.errors import RequestError, invalid, quoted
from gateway.quota.allowance import Allowance, allowance_of
from gateway.routing.needs import Access
from gateway.store.registry import Registry

MAX_END_USER = 256
OPERATOR = "(admin)"  # no user can have this name

_SUBROUTES = ("/keys", "/quota", "/credits", "/captures")


class Caller(Struct):
    key_id: str
    key: KeySpec
    user: str  # who is billed
    owner: str | None
    plan: Plan
    payers: list[tuple[str, Plan]]  # everyone whose limits apply
    access: Access
    _allowance: Allowance | None = None

    def allowance(self, snapshot: Snapshot, trace: str, now: float) -> Allowance:
        """The same until the minute turns, unless a limit is on each agent task."""
        known = self._allowance
        if known and known.periods is snapshot.calendar.periods(now):
            return known
        fresh = allowance_of(self.payers, trace, snapshot, now)
        self._allowance = None if any(account.trace for account in fresh.accounts) else fresh
        return fresh


def digest(key: str) -> str:
    """Keys are long and random, so a fast hash is enough."""
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def new_key(user: str, request: KeyRequest) -> tuple[Entry, str]:
    secret = f"tg-{secrets.token_hex(24)}"
    made = {"user": user, "digest": digest(secret), "created_at": datetime.now(UTC)}
    spec = KeySpec.model_validate(request.model_dump() | made)
    return Entry("keys", f"key_{secrets.token_hex(8)}", spec), secret


def presented_key(headers: dict[str, str]) -> str:
    scheme, _, bearer = headers.get("authorization", "").partition(" ")
    return (bearer if scheme.lower() == "bearer" else "").strip() or headers.get("x-api-key", "")


def authenticate(snapshot: Snapshot, headers: dict[str, str]) -> Caller:
    secret = presented_key(headers)
    entry = snapshot.keys_by_digest.get(digest(secret))
    caller = _holder(snapshot, entry) if entry else None
    if not secret:
        cause = "No API key was sent. Send one as `Authorization: Bearer KEY`."
    elif caller is None:
        cause = "This API key is not valid."
    elif caller.key.revoked_at:
        cause = "This API key was revoked."
    elif (end := caller.key.expires_at) and end.timestamp() <= time.time():
        cause = "This API key has expired."
    else:
        return caller
    raise RequestError(401, "invalid_api_key", cause)


def on_behalf_of(snapshot: Snapshot, user: str | None) -> Caller:
    """The operator, as one of their users or as nobody, whom no plan limits."""
    key = KeySpec(user=user or OPERATOR, digest="", created_at=datetime.now(UTC))
    if user:
        return _caller(snapshot, OPERATOR, key, user)
    plan = resolve_plan(OPERATOR, PlanSpec())
    return Caller(OPERATOR, key, OPERATOR, None, plan, [(OPERATOR, plan)], Access(plan, None, {}))


async def as_end_user(registry: Registry, caller: Caller, end_user: str) -> Caller:
    """The caller that a service key is when it names one of its own users."""
    if len(end_user) > MAX_END_USER or not end_user.isprintable():
        raise invalid("user", f"must be at most {MAX_END_USER} printable characters")
    if end_user.endswith(_SUBROUTES):  # an admin request about them would hit another user
        raise invalid("user", f"must not end in {', '.join(_SUBROUTES)}")
    owner = caller.key.user
    name = f"{owner}:{end_user}"
    if not registry.snapshot.user(name):
        await registry.change(lambda entries: _enrol(entries, owner, name), caller.key_id)
    if _owner_of(registry.snapshot, name) != owner:
        message = f"The user {quoted(name)} exists, and is not an end user of this key's."
        raise RequestError(403, "user_not_allowed", message, param="user")
    return _caller(registry.snapshot, caller.key_id, caller.key, name)


def _holder(snapshot: Snapshot, key: Entry) -> Caller | None:
    caller: Caller | None = snapshot.callers.get(key.name)
    if caller is None and snapshot.user(key.spec.user):
        caller = snapshot.callers[key.name] = _caller(snapshot, key.name, key.spec, key.spec.user)
    return caller


def _owner_of(snapshot: Snapshot, name: str) -> str | None:
    """The operator may write `app:carol` before `app` names her.

    With a key of her own she is an account apart, unless `owner` says otherwise.
    """
    user = snapshot.user(name)
    if user is None or user.owner or name in snapshot.key_holders:
        return user.owner if user else None
    prefix = name.rpartition(":")[0]
    return prefix if snapshot.user(prefix) else None


def _enrol(entries: Entries, owner: str, name: str) -> list[Entry]:
    users = entries["users"]
    if name in users or owner not in users:
        return []
    service: UserSpec = users[owner].spec
    most = service.max_end_users
    if len(users) > most and sum(user.spec.owner == owner for user in users.values()) >= most:
        message = f"`{owner}` has reached its limit of {most} end users."
        raise RequestError(403, "too_many_end_users", message, param="user")
    return [Entry("users", name, UserSpec(plan=service.end_user_plan or service.plan, owner=owner))]


def _caller(snapshot: Snapshot, key_id: str, key: KeySpec, name: str) -> Caller:
    user: UserSpec = snapshot.entries["users"][name].spec
    plan = snapshot.plans[user.plan]
    payers = [(name, plan)]
    owner = _owner_of(snapshot, name)
    if owner and (service := snapshot.user(owner)):
        payers.append((owner, snapshot.plans[service.plan]))
    own_models = snapshot.own_models.get(name, {}) if plan.spec.own_keys else {}
    if own_models and not plan.spec.own_base_urls:
        own_models = {n: m for n, m in own_models.items() if not m.provider.spec.base_url}
    return Caller(key_id, key, name, owner, plan, payers, Access(plan, key.models, own_models))
