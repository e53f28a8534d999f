"""What the gateway keeps of someone who signs in, and why a sign-in can fail."""

from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from gateway.accounts.keys import digest
from gateway.config.oidc import OidcSettings

MAX_NAME = 200

# The console has a sentence for each. The details go to the log, since anyone can write a URL.
Problem = Literal["unreachable", "expired", "denied", "refused", "no_role", "busy"]


class SignInFailed(Exception):
    """Its message is for the operator's log."""

    def __init__(self, problem: Problem, detail: str) -> None:
        super().__init__(detail)
        self.problem = problem


class Person(Struct, frozen=True):
    """Someone whom the identity provider has vouched for."""

    id: str
    name: str
    values: list[str]  # those of the role claim that give a role


def claim_of(claims: Mapping[str, Any], name: str) -> Any:
    """A claim's name may be a URL, or a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    outer, dot, inner = name.partition(".")
    return claim_of(claims[outer], inner) if dot and type(claims.get(outer)) is dict else None


def person_of(claims: Mapping[str, Any], settings: OidcSettings) -> Person:
    given = str(claims.get("email") or claims.get("preferred_username") or claims["sub"])
    name = "".join(char if char.isprintable() else "\ufffd" for char in given[:MAX_NAME])
    claim = claim_of(claims, settings.role_claim)
    # Some providers let anyone type any address.
    if settings.role_claim == "email" and claims.get("email_verified") not in (True, "true"):
        raise SignInFailed("no_role", f"the provider has not verified the address {name}")
    held = [each for each in (claim if type(claim) is list else [claim]) if type(each) is str]
    if not (values := sorted(settings.granting.intersection(held))):
        has = f"is {held!a:.500}" if held else f"is not among {sorted(claims)!a:.500}"
        raise SignInFailed("no_role", f"{name} has no role: the claim {settings.role_claim} {has}")
    subject = f"{settings.issuer} {claims['sub']}"
    return Person(f"oidc_{digest(subject)[:16]}", name, values)
