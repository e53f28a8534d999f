"""Writing imported accounts to a running gateway. It can be done again, with a later export."""

from collections import Counter

from gateway.cli.litellm.accounts import Accounts
from gateway.cli.litellm.draft import Table
from gateway.cli.litellm.limits import PLAN_PREFIX
from gateway.cli.output import print_note
from gateway.cli.remote import Admin, Failure, segment


class Writer:
    """Counts the `users` and `keys` that are in place, and what the gateway `refused`."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self.done: Counter[str] = Counter()

    def write(self, accounts: Accounts) -> None:
        plans = {plan["name"] for plan in self._admin.every("/plans")["data"]}
        for name, plan in accounts.plans.items():
            if name not in plans:  # the operator may have changed it since
                self._call("plans", f"plan {name}", "PUT", f"/plans/{segment(name)}", plan)

        existing = {user["name"]: user for user in self._admin.every("/users")["data"]}
        refused = set()
        for name, user in accounts.users.items():
            above = user.get("parent") or user.get("owner")
            if above in refused or not self._user(name, user, existing.get(name)):
                refused.add(name)

        for key in accounts.keys:
            if key.user in refused:
                print_note(f"left out: {key.what}, as its user {key.user} was refused")
            else:
                self._call("keys", key.what, "POST", f"/users/{segment(key.user)}/keys", key.body)

    def _user(self, name: str, user: Table, old: Table | None) -> bool:
        """A plan that the operator has chosen since is kept."""
        if old and not old["plan"].startswith(PLAN_PREFIX):
            print_note(f"note: {name} is here already, and stays on the plan {old['plan']}")
            user = {}
        elif old and old["end_user_plan"]:
            user = {key: value for key, value in user.items() if key != "end_user_plan"}
        if old and all(old[key] == value for key, value in user.items()):
            self.done["users"] += 1
            return True
        method = "PATCH" if old else "PUT"
        return self._call("users", f"user {name}", method, f"/users/{segment(name)}", user)

    def _call(self, kind: str, what: str, method: str, path: str, body: Table) -> bool:
        try:
            self._admin.call(method, path, body)
        except Failure as failure:
            if failure.status not in (400, 404, 409):
                raise
            print_note(f"refused: {what}: {failure}")
            self.done["refused"] += 1
            return False
        self.done[kind] += 1
        return True
