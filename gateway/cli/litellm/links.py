"""Aliases and fallbacks, which join LiteLLM's names to each other."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from gateway.cli.litellm.document import Node
from gateway.cli.litellm.draft import Block, Draft, Table, free_name
from gateway.cli.litellm.groups import Group
from gateway.cli.litellm.notes import Notes
from gateway.cli.litellm.unread import table_of
from gateway.config.values import MAX_NAME

MAX_ALIASES = 100


class Links:
    """Adds them to the tables of the names that are served."""

    def __init__(
        self,
        groups: dict[str, Group],
        find: Callable[[str], Group | None],
        draft: Draft,
        taken: set[str],
        notes: Notes,
    ) -> None:
        self._find_group = find
        self._groups, self._draft, self._taken, self._notes = groups, draft, taken, notes
        self._aliased: dict[str, Group] = {}

    def add_aliases(self, table: Node) -> None:
        for alias, node in table_of(table, self._notes).items():
            found = self._find(node["model"] or node, f"the alias {alias}")
            if not found:
                continue
            if alias in self._groups or alias in self._aliased:
                self._notes.left_out(node.where, f"the alias {alias}: the name is already served")
            elif not is_servable(alias):
                self._notes.left_out(node.where, f"the alias {alias}: it is not a valid name")
            elif node.items or len(found[0].front.table.get("aliases", ())) >= MAX_ALIASES:
                self._add_route(alias, found, node)
            else:
                found[0].add_alias(alias)
                self._aliased[alias] = found[0]
                if node["hidden"].scalar:
                    self._notes.left_out(node["hidden"].where, "hidden: every alias is listed")

    def add_fallbacks(self, fallbacks: list[Node], defaults: list[Node]) -> None:
        """As in LiteLLM, a name's own list takes the place of the general one."""
        rules = [rule for node in fallbacks for rule in _rules(node)]
        rules += [("*", node) for node in defaults if node]
        done: set[str] = set()
        firsts: dict[str, Node] = {}
        for name, node in sorted(rules, key=lambda rule: ("*" in rule[0], rule[0] == "*")):
            if (first := firsts.setdefault(name, node)) is not node:
                cause = f"more fallbacks of {name}: those on line {first.line} take their place"
                self._notes.left_out(node.where, cause)
                continue
            sources = self._sources(name, node)
            targets = self._find(node, f"a fallback of {name}") if sources else []
            for group in (group for group in sources if group.model.name not in done):
                done.add(group.model.name)
                for target in targets:
                    self._add_fallback(group, target, node)

    def add_window_fallbacks(self, fallbacks: Node) -> None:
        for name, node in _rules(fallbacks):
            for group in self._sources(name, node):
                for target in self._find(node, f"a fallback of {name}"):
                    if target.model.name not in group.fallbacks:
                        cause = f"{name} falls back to this after any failure, not only an overflow"
                        self._notes.guessed(node.where, cause)
                        self._add_fallback(group, target, node)

    def _add_fallback(self, group: Group, target: Group, node: Node) -> None:
        group.add_fallback(target)
        mine, theirs = (each.front.table.get("defaults") for each in (group, target))
        if mine != theirs:
            cause = f"as a fallback of {group.front.name}, {target.front.name} has its defaults"
            self._notes.note(node.where, f"{cause}, and not its own")

    def _add_route(self, alias: str, members: list[Group], node: Node) -> None:
        name = alias if alias == free_name(alias, ()) else free_name(alias, self._taken)
        if name in self._taken:
            return self._notes.left_out(node.where, f"the alias {alias}: a model has that name")
        self._taken.add(name)
        table: Table = {"models": [group.model.name for group in members], "strategy": "ordered"}
        table |= {} if name == alias else {"aliases": [alias]}
        if defaults := members[0].front.table.get("defaults"):
            table["defaults"] = defaults
        self._draft.blocks.append(route := Block("routes", name, table))
        self._aliased[alias] = Group(members[0].model, route)
        self._notes.guessed(node.where, f"{alias} tries its models in the order written")

    def _sources(self, name: str, node: Node) -> list[Group]:
        if "*" not in name and (known := self._aliased.get(name) or self._find_group(name)):
            return [known]
        found = [group for own, group in self._groups.items() if fnmatchcase(own, name)]
        if not found:
            self._notes.left_out(node.where, f"the fallbacks of {name}, which has no model here")
        elif any("expose" in table for table in self._draft.tables("providers").values()):
            cause = "fallbacks for an id that only a provider's `expose` serves"
            self._notes.left_out(node.where, cause)
        return found

    def _find(self, names: Node, what: str) -> list[Group]:
        found = []
        for node in names.each():
            name = node.text or node["model"].text
            for extra in node.table.keys() - {"model", "hidden"}:
                self._notes.left_out(node.where, f"{extra} of {what}: only its model comes over")
            if group := self._aliased.get(name) or self._find_group(name):
                found.append(group)
            else:
                self._notes.left_out(node.where, f"{what}: {name or 'it'} has no model here")
        return found


def is_servable(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME and name.isprintable()


def _rules(fallbacks: Node) -> Iterator[tuple[str, Node]]:
    """Each name with its fallbacks. A bare list of names is for every model."""
    for item in fallbacks.each():
        yield from item.table.items()
    if bare := [item for item in fallbacks.each() if item.text]:
        yield "*", Node(*fallbacks.where, items=bare)
