"""Who is calling the admin API or `/metrics`, and whether their role allows it."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.requests import Request

from gateway.accounts.keys import digest, presented_key
from gateway.admin.roles import includes, least_role
from gateway.api.replies import services_of
from gateway.config.admin_keys import Role
from gateway.core.errors import RequestError, StoreUnavailable


@dataclass(frozen=True)
class Operator:
    """Someone who has shown an admin key, or has signed in."""

    name: str
    role: Role
    id: str | None = None  # None for `TALLYGATE_ADMIN_KEY`

    def actor(self, request: Request) -> str:
        """For the audit log. Names need not be unique, so it has the id too."""
        who = f"{self.name} ({self.id})" if self.id else self.name
        return f"{who} at {request.client.host}" if request.client else who


def has_key(request: Request, digests: Sequence[str]) -> bool:
    presented = digest(presented_key(dict(request.headers)))
    return any(hmac.compare_digest(presented, known) for known in digests)


def require_key(request: Request, digests: Sequence[str]) -> None:
    if not has_key(request, digests):
        raise _unknown_key()


def operator_of_key(request: Request) -> Operator:
    if has_key(request, request.app.state.admin_digests):
        return Operator("admin", "admin")
    config_store = services_of(request).config_store
    presented = digest(presented_key(dict(request.headers)))
    for key in config_store.snapshot.entries["admin_keys"].values():
        if hmac.compare_digest(presented, key.spec.digest):
            if key.spec.revoked_at:
                raise RequestError(401, "invalid_api_key", "This admin key was revoked.")
            if not config_store.trusted:
                raise StoreUnavailable("this key may have been revoked meanwhile")
            return Operator(key.spec.name, key.spec.role, key.name)
    raise _unknown_key()


async def operator_of_session(request: Request) -> Operator | None:
    oidc = request.app.state.oidc
    person = oidc and await oidc.sessions.person(request)
    role = person and oidc.settings.role_of(person.values)
    return Operator(person.name, role, person.id) if role else None


async def authorize(request: Request, operation: str) -> Operator:
    """A request with a key is judged by that alone, whatever cookie it has."""
    session = None if presented_key(dict(request.headers)) else await operator_of_session(request)
    operator, needed = session or operator_of_key(request), least_role(operation)
    if not includes(operator.role, needed):
        raise forbidden(f"This needs the role `{needed}`, and yours is `{operator.role}`.")
    return operator


def forbidden(message: str, param: str | None = None) -> RequestError:
    return RequestError(403, "role_not_allowed", message, param=param)


def _unknown_key() -> RequestError:
    return RequestError(401, "invalid_api_key", "This needs the admin key.")
