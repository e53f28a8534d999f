"""What a handler works with: the services, the current configuration, and who is calling."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends
from starlette.requests import Request

from gateway.admin.auth import Operator
from gateway.admin.confinement import confine
from gateway.api.replies import services_of
from gateway.config.entries import Entry, Kind
from gateway.config.problems import suggest
from gateway.config.snapshot import Entries, Snapshot
from gateway.core.errors import RequestError, quoted
from gateway.handler.services import Services
from gateway.store.config_store import Edit


@dataclass(frozen=True)
class AdminContext:
    """The services, the caller, and their name for the audit log."""

    services: Services
    operator: Operator
    actor: str

    @property
    def snapshot(self) -> Snapshot:
        return self.services.config_store.snapshot

    async def change(self, edit: Edit) -> list[Entry]:
        def confined(entries: Entries) -> list[Entry]:
            return [confine(entries, change) for change in edit(entries)]

        allowed = edit if self.operator.role == "admin" else confined
        changes = await self.services.config_store.change(allowed, self.actor)
        if any(change.kind == "providers" for change in changes):
            await self.services.discovery.refresh()
        return changes

    def with_discovered(self, entries: Entries) -> Entries:
        """`entries`, and the models that local servers hold as if they were entries too."""
        found = self.snapshot.discovered.entries
        return entries | {"models": found | entries["models"]} if found else entries


async def _context(request: Request) -> AdminContext:
    operator: Operator = request.state.operator
    return AdminContext(services_of(request), operator, operator.actor(request))


Admin = Annotated[AdminContext, Depends(_context)]


def find(entries: Entries, kind: Kind, name: str) -> Entry:
    """The entry, or a 404 that suggests a similar name."""
    if entry := entries[kind].get(name):
        return entry
    hint = suggest(name, list(entries[kind])[:1_000]) or "."
    raise RequestError(404, "not_found", f"There is no {quoted(name)} among the {kind}{hint}")
