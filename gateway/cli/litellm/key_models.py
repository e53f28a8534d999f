"""The models that an imported key may use. It never gets one that LiteLLM refused it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from gateway.cli.litellm.document import read_config
from gateway.cli.litellm.notes import Notes
from gateway.cli.remote import Admin, Failure

Groups = dict[str, list[str]]  # the names in each access group

_EVERY = {"*", "all-proxy-models", "all-team-models"}
_NONE = "no-default-models"


def read_groups(config: Path) -> Groups:
    groups: Groups = defaultdict(list)
    for entry in read_config(config, Notes())["model_list"].each():
        for group in entry["model_info"]["access_groups"].each():
            groups[group.text].append(entry["model_name"].text)
    return groups


class KeyModels:
    """Turns LiteLLM's lists of names, patterns and groups into names that the gateway serves."""

    def __init__(self, admin: Admin, groups: Groups) -> None:
        self._admin, self._groups = admin, groups
        entries = [*admin.every("/models")["data"], *admin.every("/routes")["data"]]
        self._models_of = {
            name: entry.get("models", [entry["name"]]) or []
            for entry in entries
            for name in (entry["name"], *entry["aliases"])
        }
        self._listed = [name for name in self._models_of if "*" not in name]
        self._is_served = dict.fromkeys(self._listed, True)

    def allowed(self, lists: Iterable[list[str]], say: Callable[[str], None]) -> list[str] | None:
        """The names that every list allows. None if no list restricts them."""
        written = [names for names in lists if names]
        if any(_NONE in names for names in written):
            return []
        bounds = [self._ungrouped(names) for names in written if _EVERY.isdisjoint(names)]
        if not bounds:
            return None
        wanted = dict.fromkeys(name for names in bounds for name in names)
        found = []
        for name in dict.fromkeys([*wanted, *self._listed]):
            if not all(any(_fits(name, pattern) for pattern in names) for names in bounds):
                continue
            if "*" in name:
                say(f"what {name} matches beyond the models and routes that are configured now")
            elif self._serves(name):
                found.append(name)
            else:
                say(f"the model {name}, which is not served; for an access group, see --groups")
        return found

    def behind(self, name: str) -> list[str]:
        """The configured models that a name, a pattern or a group leads to."""
        patterns = self._ungrouped([name])
        fitting = (each for each in self._listed if any(_fits(each, p) for p in patterns))
        return list(dict.fromkeys(model for each in fitting for model in self._models_of[each]))

    def _ungrouped(self, names: list[str]) -> list[str]:
        return [each for name in names for each in self._groups.get(name, [name])]

    def _serves(self, name: str) -> bool:
        """A snapshot or an exposed id is in no list, so the gateway is asked. It calls nobody."""
        if name not in self._is_served:
            body = {"model": name, "messages": [{"role": "user", "content": "Hello"}]}
            try:
                self._admin.call("POST", "/route", body)
                self._is_served[name] = True
            except Failure as failure:
                if failure.status not in (400, 404):
                    raise
                self._is_served[name] = failure.status == 400  # as for a model that cannot chat
        return self._is_served[name]


def _fits(name: str, pattern: str) -> bool:
    """Only `*` is special."""
    if "*" not in pattern:
        return name == pattern
    return fnmatchcase(name, pattern.replace("[", "[[]").replace("?", "[?]"))
