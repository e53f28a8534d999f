"""Settings that are valid, and can have no effect.

None of them is refused, since another entry may still be added that gives it one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from catalog.schema import Price, Rates
from gateway.config.dead_limits import allows, dead_limits, knows_models
from gateway.config.entries import Entry, Kind
from gateway.config.models import Model
from gateway.config.plans import resolve_limits
from gateway.config.snapshot import Snapshot

Findings = Iterator[tuple[str, str]]  # a key of the entry, and what is wrong with it


@dataclass(frozen=True)
class SettingWarning:
    """A setting that does not do what it seems to."""

    kind: str
    name: str
    key: str
    message: str

    def __str__(self) -> str:
        return f"{self.kind}.{self.name}.{self.key}: {self.message}"


def dead_settings(entry: Entry, snapshot: Snapshot) -> list[SettingWarning]:
    """`entry` is one of `snapshot`'s, or a key that is about to be."""
    check = _CHECKS.get(entry.kind)
    found = check(entry, snapshot) if check else ()
    return [SettingWarning(entry.kind, entry.name, key, message) for key, message in found]


def all_dead_settings(snapshot: Snapshot) -> Iterator[SettingWarning]:
    """Without the keys that have expired, which is what they were meant to do."""
    for kind in _CHECKS:
        for entry in snapshot.entries[kind].values():
            if kind != "keys" or not _has_expired(entry):
                yield from dead_settings(entry, snapshot)


def dead_settings_near(changed: Entry, snapshot: Snapshot) -> Iterator[SettingWarning]:
    """Those that a change to this entry could cause. A user bears only on their own keys."""
    if changed.kind != "users":
        yield from all_dead_settings(snapshot)
        return
    for key in snapshot.key_holders.get(changed.name, ()):
        yield from dead_settings(key, snapshot)


def _of_provider(entry: Entry, snapshot: Snapshot) -> Findings:
    spec, provider = entry.spec, snapshot.providers[entry.name]
    if spec.expose == "catalog" and not provider.preset.models:
        yield "expose", f"The catalog has no models of the preset `{spec.preset}` to serve."
    if spec.expose == "discovered" and not provider.inventory:
        yield "expose", "Models are discovered only on a local server, and this is not one."


def _of_model(entry: Entry, snapshot: Snapshot) -> Findings:
    yield from _hidden_aliases(entry, snapshot)
    if entry.name in entry.spec.fallbacks:
        yield "fallbacks", "A model is never its own fallback."
    if not snapshot.models[entry.name].has_catalog_price:
        yield from _replaced_rates(entry.spec.price)


def _replaced_rates(price: Price) -> Findings:
    today = datetime.now(UTC).date()
    begun = sorted((each for each in price.changes if each.starts <= today), key=lambda c: c.starts)
    for rate in Rates.model_fields:
        last = next((each for each in reversed(begun) if rate in each.model_fields_set), None)
        if last and getattr(price, rate) not in (None, getattr(last, rate)):
            yield f"price.{rate}", f"The change of {last.starts} has replaced this rate."


def _of_route(entry: Entry, snapshot: Snapshot) -> Findings:
    yield from _hidden_aliases(entry, snapshot)
    takes_all = None
    for at, rule in enumerate(entry.spec.rules):
        if takes_all is not None:
            yield (
                f"rules[{at}]",
                f"Rule {takes_all + 1} has no condition, so this is never reached.",
            )
        elif rule.min_tokens and rule.max_tokens and rule.min_tokens > rule.max_tokens:
            size = f"at least {rule.min_tokens} tokens and at most {rule.max_tokens}"
            yield f"rules[{at}].min_tokens", f"No prompt has {size}."
        elif not any((rule.keywords, rule.pattern, rule.plans, rule.min_tokens, rule.max_tokens)):
            takes_all = at


def _hidden_aliases(entry: Entry, snapshot: Snapshot) -> Findings:
    for alias in entry.spec.aliases:
        noun = "route" if alias in snapshot.routes else "model"
        if alias != entry.name and (noun == "route" or alias in snapshot.entries["models"]):
            yield "aliases", f"`{alias}` is the name of a {noun}, which comes before an alias."


def _of_plan(entry: Entry, snapshot: Snapshot) -> Findings:
    spec, plan = entry.spec, snapshot.plans[entry.name]
    yield from dead_limits(plan.limits, (), plan, snapshot)
    is_exposing = any(each.spec.expose == "catalog" for each in snapshot.providers.values())
    is_sure = knows_models(snapshot) and not is_exposing
    if is_sure and all(model.rank > plan.max_rank for model in snapshot.available):
        yield "max_tier", f"Every model is above the {spec.max_tier} tier, so none can be used."
    for key in ("own_base_urls", "own_keys_first", "own_key_fallback"):
        if getattr(spec, key) and not spec.own_keys:
            yield key, "This does nothing while users may not bring their own keys."


def _of_user(entry: Entry, snapshot: Snapshot) -> Findings:
    if limits := entry.spec.limits:
        plan = snapshot.plans[entry.spec.plan]
        yield from dead_limits(resolve_limits(limits), plan.limits, plan, snapshot)


def _of_key(entry: Entry, snapshot: Snapshot) -> Findings:
    spec = entry.spec
    if spec.revoked_at:
        return
    if _has_expired(entry):
        yield "expires_at", "This time has passed, so the key is refused."
    if not (user := snapshot.user(spec.user)):
        return
    if spec.limits:
        plan = snapshot.plans[user.plan]
        beside = resolve_limits(user.limits) + plan.limits
        yield from dead_limits(resolve_limits(spec.limits), beside, plan, snapshot)
    if spec.models is not None:
        reasons = [_why_unusable(name, spec.user, user.plan, snapshot) for name in spec.models]
        if all(reasons):
            why = "; ".join(filter(None, reasons[:5])) or "its list is empty"
            yield "models", f"The key can use no model: {why}."


def _has_expired(key: Entry) -> bool:
    return key.spec.expires_at is not None and key.spec.expires_at <= datetime.now(UTC)


def _why_unusable(name: str, user: str, plan_name: str, snapshot: Snapshot) -> str | None:
    if name in snapshot.own_models.get(user, ()):
        return None
    found = snapshot.names.resolve(name)
    target = snapshot.models.get(name) or (found and found.target)
    if not target or target.name != name:  # a key's list is never matched by an alias
        return f"`{name}` does not exist"
    plan = snapshot.plans[plan_name]
    if isinstance(target, Model) and not allows(plan, target, snapshot):
        return f"the plan `{plan.name}` does not allow `{name}`"
    return None


_CHECKS: dict[Kind, Callable[[Entry, Snapshot], Findings]] = {
    "providers": _of_provider,
    "models": _of_model,
    "routes": _of_route,
    "plans": _of_plan,
    "users": _of_user,
    "keys": _of_key,
}
