"""An export of LiteLLM's, as the gateway's users, plans and keys.

Organizations, teams and members become a tree of users, each on a plan with its limits. A key keeps
its own limits, and so does a user for single models.
"""

import hashlib
import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from gateway.cli.litellm.draft import Table, free_name
from gateway.cli.litellm.export import Budget, Export, Row, oldest_first
from gateway.cli.litellm.key_models import KeyModels
from gateway.cli.litellm.limits import END_USER_PLAN, MAX_LIMITS, Limit, plan_name, plan_of
from gateway.cli.litellm.model_limits import model_limits
from gateway.core.errors import SetupError

_DASHBOARD = "litellm-dashboard"  # the team of the keys that its UI signs in with
_MODEL_ROUTE = re.compile(r"llm_api|openai|anthropic|completions|responses|messages|embeddings")
_MOST_NAMED = 5
# Fields that restrict or change requests in LiteLLM, on a row or in its metadata.
_NO_EQUIVALENT = (
    *("aliases", "model_aliases", "soft_budget", "allowed_ips", "guardrails", "policies"),
    *("allowed_model_region", "default_model", "allowed_models", "router_settings"),
    *("access_group_ids", "auto_rotate", "project_id", "temp_budget_increase"),
    "team_member_budget_id",
)

Limits = tuple[Table, list[Limit]]  # a plan, and the limits on single models


@dataclass
class Key:
    """A key to import."""

    what: str  # how to name it to the operator
    user: str
    body: Table


class Accounts:
    """Works out what to write, and what to say of it."""

    def __init__(self, export: Export, models: KeyModels, services: list[str]) -> None:
        self._export, self._models = export, models
        self._notes: defaultdict[str, list[str]] = defaultdict(list)
        self.plans: dict[str, Table] = {}
        self.users: dict[str, Table] = {}  # each comes before those below it
        self.keys: list[Key] = []
        self._members: dict[tuple[str, str], str] = {}
        self._users = {
            id_: self._add_user(row.user_email or id_, row, f"user {row.user_email or id_}")
            for id_, row in oldest_first(export.users)
        }
        self._organizations = {
            id_: self._add_organization(row.organization_alias or id_, row)
            for id_, row in oldest_first(export.organizations)
        }
        self._teams = {
            id_: self._add_team(row.team_alias or id_, row)
            for id_, row in oldest_first(export.teams)
            if id_ != _DASHBOARD and not row.deleted_at
        }
        self._services = {token for name in services for token in self._find_key(name)}
        for token, row in oldest_first(export.keys):
            self._add_key(token, row)
        self._add_customers()

    def notes(self) -> list[str]:
        lines = [f"left out: {text}" for text in self._export.missing()]
        for text, whom in self._notes.items():
            more = f" and {len(whom) - _MOST_NAMED} more" if len(whom) > _MOST_NAMED else ""
            # Each that was left out is named, since someone must see to it.
            named = ", ".join(whom[:_MOST_NAMED]) + more if text[:4] == "note" else ", ".join(whom)
            lines.append(f"{text} ({named})")
        return lines

    def _say(self, text: str, what: str) -> None:
        self._notes[text].append(what)

    def _find_key(self, name: str) -> list[str]:
        found = [
            token for token, row in self._export.keys.items() if name in (token, row.key_alias)
        ]
        if not found:
            raise SetupError("--service: no key of the export has that key_alias or token.")
        return found

    def _limits(self, row: Row, what: str) -> Limits:
        linked: Budget | None = row.litellm_budget_table
        linked = linked or self._export.budgets.get(row.budget_id or "")
        if row.budget_id and not linked:
            self._say("left out: a budget that is not in the export; add /budget/list", what)
        for source in filter(None, (row, linked)):
            extra = source.model_extra or {}
            for key in _NO_EQUIVALENT:
                if _is_set(extra.get(key)) or (source is row and _is_set(row.meta(key))):
                    self._say(f"left out: {key}, which has no equivalent", what)
        own = row.model_dump(include=set(Budget.model_fields), exclude_defaults=True)
        limits = (linked.model_dump(exclude_defaults=True) if linked else {}) | own
        say = partial(self._say, what=what)
        plan = plan_of(limits, row.spend, say)
        room = MAX_LIMITS - len(plan.get("limits", ()))
        return plan, model_limits(row, linked, self._models, say, room)

    def _add_organization(self, alias: str, row: Row) -> str:
        what = f"organization {alias}"
        if set(row.models) - {"all-proxy-models"}:
            self._say("left out: an organization's models; its teams' and keys' hold", what)
        return self._add_user(f"org-{alias}", row, what)

    def _add_team(self, alias: str, row: Row) -> str:
        what = f"team {alias}"
        return self._add_user(f"team-{alias}", row, what, self._organization(row, what))

    def _organization(self, row: Row, what: str) -> str | None:
        if row.organization_id and row.organization_id not in self._organizations:
            self._say("left out: the limits of its organization; add /organization/list", what)
        return self._organizations.get(row.organization_id or "")

    def _add_user(self, wanted: str, row: Row | None, what: str, parent: str | None = None) -> str:
        return self._add(wanted, self._limits(row, what) if row else ({}, []), what, parent)

    def _add(
        self, wanted: str, limits: Limits, what: str, parent: str | None = None, prefix: str = ""
    ) -> str:
        # A colon would make the part before it an owner.
        stem = free_name(wanted[:54], (), "._@-")
        name = f"{prefix[:60]}.{stem}" if prefix else stem
        if name in self.users or stem != wanted.replace(" ", "-"):
            name = f"{name}-{hashlib.sha256(ascii(wanted).encode()).hexdigest()[:4]}"
            name = free_name(name, self.users, "._@-")
            self._say(f"note: the name here is {name}", what)
        self._put(name, limits, {"parent": parent} if parent else {})
        return name

    def _put(self, name: str, limits: Limits, place: Table) -> None:
        plan, own = limits
        self.plans[plan_name(plan)] = plan
        self.users[name] = {"plan": plan_name(plan)} | place | ({"limits": own} if own else {})

    def _add_key(self, token: str, row: Row) -> None:
        is_digest = re.fullmatch(r"[0-9a-fA-F]{64}", token)
        label = row.key_alias or (token[:8] if is_digest else "unnamed")
        what = f"key {label}"
        user = self._export.users.get(row.user_id or "")
        team = self._export.teams.get(row.team_id or "")
        if cause := _refusal(row, user, team) or (not is_digest and "its token is no digest"):
            return self._say(f"left out: the whole key, as {cause}", what)
        holder = team if row.team_id else user  # LiteLLM checks a user's models only outside teams
        lists = [row.models, holder.models if holder else []]
        models = self._models.allowed(lists, lambda text: self._say(f"left out: {text}", what))
        if models == []:
            return self._say("left out: the whole key, as none of its models is served", what)
        if row.allowed_routes not in ([], ["llm_api_routes"]):
            self._say("left out: allowed_routes, so it may call every client route", what)
        body: dict[str, Any] = {"sha256": token, "models": models, "label": label[:200]}
        body["expires_at"] = row.expires and row.expires.isoformat()
        body["service"] = token in self._services
        plan, for_models = self._limits(row, what)
        payer = self._member_or_holder(row, what, body["service"])
        body["limits"] = for_models
        if payer is None:
            payer = self._add(f"key-{label}", (plan, []), what, self._organization(row, what))
        else:
            if row.organization_id not in (None, team and team.organization_id):
                self._say("left out: the limits of an organization that is not its team's", what)
            body["limits"] = [*plan.pop("limits", ()), *for_models]
            if plan:  # only a plan can limit the requests that run at once
                payer = self._add(f"key-{label}", (plan, []), what, payer, prefix=payer)
        self.keys.append(Key(what, payer, body))

    def _member_or_holder(self, key: Row, what: str, is_service: bool) -> str | None:
        holder, member = self._holder(key, what), self._membership(key)
        if not (holder and key.team_id and key.user_id):
            return holder
        if is_service:  # its end users need a level of their own
            if member and any(self._limits(member, what)):
                self._say("left out: its user's budget within the team; the team's holds", what)
            return holder
        if (holder, key.user_id) not in self._members:
            name = self._users.get(key.user_id, key.user_id)
            who = f"member {name} of {holder}"
            limits = self._limits(member, who) if member else ({}, [])
            self._members[holder, key.user_id] = self._add(name, limits, who, holder, prefix=holder)
        return self._members[holder, key.user_id]

    def _holder(self, key: Row, what: str) -> str | None:
        """A team's key is paid for by the team alone, as in LiteLLM."""
        kind, id_ = ("team", key.team_id) if key.team_id else ("user", key.user_id)
        if not id_:
            return None
        names, rows = self._users, self._export.users
        if key.team_id:
            names, rows = self._teams, self._export.teams
        if id_ not in rows:
            self._say(f"left out: the limits and models of its {kind}; add /{kind}/list", what)
        if id_ not in names:
            wanted = f"team-{key.team_alias or id_}" if key.team_id else key.user_email or id_
            names[id_] = self._add_user(wanted, None, f"{kind} {id_}")
        return names[id_]

    def _membership(self, key: Row) -> Row | None:
        team = self._export.teams.get(key.team_id or "")
        members = team.team_memberships if team else []
        return next((member for member in members if member.user_id == key.user_id), None)

    def _add_customers(self) -> None:
        """One without limits is made by their first call."""
        services = list(dict.fromkeys(key.user for key in self.keys if key.body["service"]))
        for service in services:
            self.plans.setdefault(END_USER_PLAN, {})
            self.users[service]["end_user_plan"] = END_USER_PLAN
        for id_, row in oldest_first(self._export.customers):
            limits = self._limits(row, what := f"customer {id_}")
            if row.models:
                self._say("left out: models, since an end user has those of the key", what)
            if row.blocked:
                limits = {"limits": [{"window": "total", "requests": 0}]}, []
            if not any(limits):
                continue
            if not services:
                self._say("left out: a customer's limits; name their key with --service", what)
            elif len(services) > 1:
                self._say("note: a customer has these limits under each service apart", what)
            for service in services:
                self._put(f"{service}:{id_}", limits, {"owner": service})


def _refusal(key: Row, user: Row | None, team: Row | None) -> str | None:
    """Why LiteLLM would not let it call a model."""
    causes = {
        "it is a sign-in to LiteLLM's UI": key.team_id == _DASHBOARD,
        "it has expired": key.expires and key.expires <= datetime.now(UTC),
        "it is blocked or deleted; revoke it if it was imported before": any(
            row.blocked or row.deleted_at or row.meta("scim_active") is False
            for row in filter(None, (key, user, team))
        ),
        "its allowed_routes call no model": key.allowed_routes
        and not any(map(_MODEL_ROUTE.search, key.allowed_routes)),
    }
    return next((cause for cause, holds in causes.items() if holds), None)


def _is_set(value: Any) -> bool:
    return bool(value) and value not in ("{}", "[]")
