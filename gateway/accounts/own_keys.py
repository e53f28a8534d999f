"""The keys that users make for themselves.

A new key is its maker with some things taken away: it keeps every restriction that it does not
tighten. Each user's keys are bounded, the revoked ones too.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from gateway.config.account_specs import KeyRequest, KeySpec
from gateway.config.entries import Entry
from gateway.core.errors import RequestError, invalid, quoted

MAX_LIVE = 50
MAX_IN_A_DAY = 100
MAX_REMEMBERED = 100  # that no longer work. No fewer than a day's, which are counted from these

_DAY = timedelta(days=1)
_CREATED = attrgetter("spec.created_at")


def is_live(key: KeySpec, now: datetime) -> bool:
    return not key.revoked_at and not (key.expires_at and key.expires_at <= now)


def narrowed(maker: Entry, asked: KeyRequest, fresh: Entry) -> Entry:
    """The key `fresh`, within what `maker` may do. Raises if more was asked for."""
    held: KeySpec = maker.spec
    if held.limits:
        raise _wider(None, "has limits of its own, which further keys would multiply")
    if asked.service and not held.service:
        raise _wider("service", "is not a service key")
    if asked.expires_at and asked.expires_at <= datetime.now(UTC):
        raise invalid("expires_at", "has passed")
    if asked.expires_at and held.expires_at and asked.expires_at > held.expires_at:
        raise _wider("expires_at", f"expires at {held.expires_at.isoformat()}")
    if asked.models == []:
        raise invalid("models", "must name a model; leave it out for all that you may use")
    if held.models is not None and (more := set(asked.models or ()) - set(held.models)):
        raise _wider("models", f"does not list {quoted(min(more))}")
    own = {
        "service": asked.service,
        "expires_at": asked.expires_at or held.expires_at,
        "models": asked.models or held.models,
        "limits": asked.limits,
        "label": asked.label,
        "digest": fresh.spec.digest,
        "created_at": fresh.spec.created_at,
        "made_by": maker.name,
    }
    return Entry("keys", fresh.name, held.model_copy(update=own))


def make_room(keys: Sequence[Entry]) -> list[Entry]:
    """Given a user's keys, the removals that go with one more. Raises if they may have no more."""
    now = datetime.now(UTC)
    if sum(is_live(key.spec, now) for key in keys) >= MAX_LIVE:
        raise RequestError(409, "conflict", f"You have {MAX_LIVE} keys or more. Revoke one first.")
    made = sorted((key for key in keys if key.spec.made_by), key=_CREATED)
    if made[MAX_IN_A_DAY - 1 :] and (wait := _CREATED(made[-MAX_IN_A_DAY]) + _DAY - now).days >= 0:
        message = f"You have made {MAX_IN_A_DAY} keys in a day, which is the most."
        headers = {"retry-after": str(int(wait.total_seconds()) + 1)}
        raise RequestError(429, "rate_limit_exceeded", message, headers=headers)
    dead = [key for key in made if not is_live(key.spec, now)]
    return [Entry("keys", key.name, None) for key in dead[:-MAX_REMEMBERED]]


def managed_by(caller: Entry, keys: Sequence[Entry]) -> list[Entry]:
    """Those of its user's keys that a key may see and revoke, oldest first.

    One that is limited to models or amounts may be in other hands, so it has only what it made.
    """
    by_age = sorted(keys, key=_CREATED)
    if caller.spec.models is None and not caller.spec.limits:
        return [key for key in by_age if caller.spec.service or not key.spec.service]
    family = {caller.name}
    for key in by_age:
        if key.spec.made_by in family:
            family.add(key.name)
    return [key for key in by_age if key.name in family]


def _wider(param: str | None, cause: str) -> RequestError:
    message = f"A new key cannot be wider than the key that makes it, and this one {cause}."
    return RequestError(403, "field_not_allowed", message, param=param)
