"""LiteLLM's config file, as the gateway's."""

import tomllib
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from gateway.cli.litellm import wildcards
from gateway.cli.litellm.document import Node, read_config
from gateway.cli.litellm.draft import Block, Draft
from gateway.cli.litellm.entries import Deployment, read_entry
from gateway.cli.litellm.facts import PriceTable
from gateway.cli.litellm.groups import Group, add_group
from gateway.cli.litellm.links import Links, is_servable
from gateway.cli.litellm.notes import Notes
from gateway.cli.litellm.settings import add_settings
from gateway.cli.litellm.trying import try_config
from gateway.cli.litellm.unread import report_unread
from gateway.cli.litellm.values import Unusable, Values
from gateway.config.values import MAX_NAME
from gateway.core.errors import ConfigError

_SECTIONS = ("litellm_settings", "router_settings", "general_settings")


@dataclass
class Imported:
    """A config file's text, and what to tell its operator."""

    text: str
    notes: Notes
    names: list[str]  # each `model_name`
    served: list[str]
    variables: list[str]


def import_config(path: Path, environment: Mapping[str, str], prices: PriceTable) -> Imported:
    notes = Notes()
    root = read_config(path, notes)
    if not any(root.table.get(key) for key in ("model_list", *_SECTIONS)):
        cause = "has no model_list, so it is not LiteLLM's config"
        if root.items or root.table.keys() & {"keys", "users", "teams"}:
            cause += "; for an export of keys, run `tallygate import litellm-keys`"
        raise ConfigError("", cause, str(path))
    values, draft = Values(root, environment, notes), Draft()
    models = _ModelList(root, draft, values, prices)
    _add_links(root, Links(models.groups, models.find, draft, models.taken, notes))
    add_settings(root, draft, values)
    for table in (root, root["environment_variables"], *(root[key] for key in _SECTIONS)):
        report_unread(table, notes)
    text = draft.text()
    names = try_config(tomllib.loads(text)).names
    served = [name for name in models.names if name in models.groups or name in models.exposed]
    for name in models.names:
        if name not in served and "*" not in name and (found := names.resolve(name)):
            cause = f"until it is filled in, {name} is answered by {found.target.name}"
            notes.note((str(path), 0), cause)
    return Imported(text, notes, models.names, served, sorted(draft.variables))


def _add_links(root: Node, links: Links) -> None:
    module, router = root["litellm_settings"], root["router_settings"]
    links.add_aliases(router["model_group_alias"])
    links.add_aliases(module["model_alias_map"])
    links.add_fallbacks(
        [router["fallbacks"], module["fallbacks"]],
        [router["default_fallbacks"], module["default_fallbacks"]],
    )
    for table in (router, module):
        links.add_window_fallbacks(table["context_window_fallbacks"])


class _ModelList:
    """Adds the entries of `model_list` to a draft."""

    def __init__(self, root: Node, draft: Draft, values: Values, prices: PriceTable) -> None:
        self._draft, self._values, self._prices = draft, values, prices
        self._credentials = {
            item["credential_name"].text: item["credential_values"]
            for item in root["credential_list"].each()
        }
        self._entries: defaultdict[str, list[Deployment]] = defaultdict(list)
        self._catch_all: Node | None = None
        self._patterns: dict[str, Node] = {}  # entries that pass a part of the name on, unread
        self.names: list[str] = []
        self.exposed: set[str] = set()
        self.groups: dict[str, Group] = {}

        for entry in root["model_list"].each():
            self._read(entry)
        self.taken = set(self.names)
        for name, entries in self._entries.items():
            if group := add_group(name, entries, draft, self.taken, values.notes):
                self.groups[name] = group
        if self._catch_all:
            try:
                wildcards.expose_all(self._catch_all, draft, values)
                self.exposed.add("*")
            except Unusable as error:
                self._leave_out("*", self._catch_all, error)

    def find(self, name: str) -> Group | None:
        """A name that a wildcard matches gets a model of its own, which others can refer to."""
        if name in self.groups or name in self.taken or "*" in name or not is_servable(name):
            return self.groups.get(name)
        entry = wildcards.entry_for(name, self._patterns)
        if entry is None:
            return None
        self.taken.add(name)
        try:
            found = read_entry(name, entry, self._values, self._prices)
        except Unusable:
            return None
        if group := add_group(name, [found], self._draft, self.taken, self._values.notes):
            self.groups[name] = group
        return group

    def _read(self, entry: Node) -> None:
        params, name = entry["litellm_params"], entry["model_name"].text
        try:
            name = self._values.text(entry["model_name"])
            if not is_servable(name):
                raise Unusable(f"it needs a model_name of up to {MAX_NAME} printable characters")
            self.names += [] if name in self.names else [name]
            self._add_credentials(params)
            if "*" in params["model"].text:
                self._patterns.setdefault(name, deepcopy(entry))
            if name == params["model"].text == "*" and not params["api_base"]:
                self._catch_all = entry
                for table in (entry, params, entry["model_info"]):
                    report_unread(table, self._values.notes)
                return
            found = read_entry(name, entry, self._values, self._prices)
            if "*" in found.place.upstream:
                wildcards.expose(found, self._draft, self._values)
                self.exposed.add(name)
            else:
                self._entries[name].append(found)
        except Unusable as error:
            self._leave_out(name or "an entry", entry, error)

    def _add_credentials(self, params: Node) -> None:
        if name := params["litellm_credential_name"].text:
            if name not in self._credentials:
                raise Unusable(f"its credential {name} is not in the file's credential_list")
            params.table = deepcopy(self._credentials[name].table) | params.table

    def _leave_out(self, name: str, entry: Node, cause: Unusable) -> None:
        self._values.notes.left_out(entry.where, f"{name}: {cause}")
        self._draft.blocks.append(Block("models", name, {}, f"{name}, line {entry.line}: {cause}."))
