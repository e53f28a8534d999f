"""The one table of what each role may do. A route that it lacks is refused to all but `admin`."""

import re

from gateway.config.admin_keys import ROLES, Role

# The least role that may call each route. `{}` stands for any parameter, and GET covers HEAD.
RULES: dict[str, Role] = {
    # Usage and requests
    "GET /overview": "viewer",
    "GET /clock": "viewer",
    "GET /spending": "viewer",
    "GET /health/deployments": "viewer",
    "GET /usage": "viewer",
    "GET /usage/summary": "viewer",
    "GET /traces": "viewer",
    "GET /traces/{}": "viewer",
    "GET /requests": "viewer",
    "GET /requests/{}": "viewer",  # without its capture: see `redaction.py`
    "GET /deliveries": "viewer",
    "DELETE /users/{}/captures": "admin",
    # Users, and what they hold
    "GET /accounts": "viewer",
    "GET /users": "viewer",
    "GET /users/{}": "viewer",
    "PUT /users/{}": "billing",
    "PATCH /users/{}": "billing",
    "DELETE /users/{}": "billing",
    "GET /users/{}/quota": "viewer",
    "GET /keys": "viewer",
    "POST /users/{}/keys": "billing",
    "PATCH /keys/{}": "billing",
    "DELETE /keys/{}": "billing",
    "GET /users/{}/credits": "viewer",
    "POST /users/{}/credits": "billing",
    "GET /packs": "viewer",
    "GET /users/{}/packs": "viewer",
    "POST /users/{}/packs": "billing",
    "DELETE /users/{}/packs/{}": "billing",
    "GET /users/{}/statements": "viewer",
    "GET /users/{}/statements/{}": "viewer",
    # The rest of the configuration
    "GET /providers": "viewer",
    "GET /providers/{}": "viewer",
    "PUT /providers/{}": "admin",
    "PATCH /providers/{}": "admin",
    "DELETE /providers/{}": "admin",
    "GET /models": "viewer",
    "GET /models/{}": "viewer",
    "PUT /models/{}": "admin",
    "PATCH /models/{}": "admin",
    "DELETE /models/{}": "admin",
    "GET /routes": "viewer",
    "GET /routes/{}": "viewer",
    "PUT /routes/{}": "admin",
    "PATCH /routes/{}": "admin",
    "DELETE /routes/{}": "admin",
    "GET /plans": "viewer",
    "GET /plans/{}": "viewer",
    "PUT /plans/{}": "admin",
    "PATCH /plans/{}": "admin",
    "DELETE /plans/{}": "admin",
    "GET /webhooks": "viewer",
    "GET /webhooks/{}": "viewer",
    "PUT /webhooks/{}": "admin",
    "PATCH /webhooks/{}": "admin",
    "DELETE /webhooks/{}": "admin",
    "GET /catalog": "viewer",
    "GET /catalog/notices": "viewer",
    "GET /warnings": "viewer",
    "GET /names": "viewer",
    "PATCH /catalog": "admin",
    "GET /exchange-rates": "viewer",
    "PUT /exchange-rates/{}": "admin",
    "DELETE /exchange-rates/{}": "admin",
    "GET /fits": "viewer",
    "GET /fits/{}": "viewer",
    "GET /fits/{}/curve": "viewer",
    "PUT /fits/{}": "admin",
    "DELETE /fits/{}": "admin",
    "POST /fits/{}/baseline": "admin",
    # These use the operator's or a user's provider keys, or a user's cache and summaries
    "POST /chat/completions": "admin",
    "POST /route": "admin",
    "POST /count_tokens": "admin",
    "POST /compact": "admin",
    "POST /models/{}/trial": "admin",
    "POST /models/{}/doctor": "admin",
    "POST /providers/{}/test": "admin",
    # Access
    "GET /session": "viewer",
    "DELETE /sessions": "admin",
    "GET /admin-keys": "admin",
    "POST /admin-keys": "admin",
    "DELETE /admin-keys/{}": "admin",
    "GET /audit": "admin",  # it has the addresses of webhooks and of users' own providers
    "POST /master-key/rotate": "admin",
    "POST /master-key/retire": "admin",
}


def operation(method: str, path: str) -> str:
    """A route's key in the table. `path` is its pattern, without the API's prefix."""
    return f"{'GET' if method == 'HEAD' else method} {re.sub(r'{[^}]*}', '{}', path)}"


def least_role(operation: str) -> Role:
    return RULES.get(operation, "admin")


def includes(role: Role, other: Role) -> bool:
    return ROLES.index(role) >= ROLES.index(other)
