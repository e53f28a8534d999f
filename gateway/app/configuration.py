"""The configuration read at start: from the config file, or without one, the environment."""

import logging
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gateway.config import sources
from gateway.config.entries import API, ENVIRONMENT, TABLES, Entry
from gateway.config.environment import Environment
from gateway.config.files import read_text
from gateway.config.reconciling import reconcile
from gateway.config.snapshot import Entries
from gateway.config.truncation import emptied_in, refuse_truncated
from gateway.core.errors import ConfigError
from gateway.routing.classifier import Classifier
from gateway.store.config_store import ConfigStore
from gateway.upstream.encoder import SharedEncoder, check_encoder

MAX_LOGGED_NAMES = 20

log = logging.getLogger(__name__)

# Loading it again at a reload would leave the process up to 17 MB larger.
_shipped_classifier = cache(Classifier.load)


@dataclass
class Configuration:
    """Entries to apply to the config store, and the file that they came from."""

    entries: list[Entry]
    file: str | None = None
    emptied: frozenset[str] = frozenset()  # the tables that the file leaves empty on purpose

    @classmethod
    def read(cls, file: Path | None) -> "Configuration":
        if file:
            text = read_text(file)
            return cls(sources.from_file(file, text), str(file), emptied_in(text))
        return cls(sources.from_environment(os.environ))

    @classmethod
    async def stored(cls, config_store: ConfigStore) -> "Configuration":
        await config_store.refresh()
        return cls(list(config_store.snapshot.entries["settings"].values()))

    def classifier(self) -> Classifier:
        """Also checks the encoder's setting, so that a bad one is refused with the file."""
        named = (entry.spec.classifier for entry in self.entries if entry.kind == "settings")
        weights = next(named, None)
        try:
            if source := self._encoder_source():
                check_encoder(source)
        except (ValueError, OSError) as error:
            raise ConfigError("encoder", str(error), self.file) from None
        try:
            return Classifier.load(Path(weights)) if weights else _shipped_classifier()
        except (ValueError, OSError) as error:
            raise ConfigError("classifier", str(error), self.file) from None

    def encoder(self, running: SharedEncoder | None = None) -> SharedEncoder | None:
        """Starts to load it, unless the running one will do."""
        if not (source := self._encoder_source()):
            return None
        if running and running.source == source and not running.failed:
            return running
        return SharedEncoder(source, Environment().offline)

    def _encoder_source(self) -> str | bool:
        named = (entry.spec.encoder for entry in self.entries if entry.kind == "settings")
        return next(named, False)

    async def apply(self, config_store: ConfigStore) -> None:
        ours = {(entry.kind, entry.name) for entry in self.entries}
        found: Entries = {}

        def edit(stored: Entries) -> list[Entry]:
            found.update(stored)
            if self.file:
                refuse_truncated(stored, self.entries, self.emptied)
            return reconcile(stored, self.entries, has_file=bool(self.file))

        try:
            changes = await config_store.change(edit, actor=self.file or "environment")
        except ConfigError as error:
            stored = [entry for kind in TABLES for entry in found.get(kind, {}).values()]
            source = _named_by(error.key, [*self.entries, *stored])
            if source and (source.kind, source.name) not in ours:
                raise self.with_file(_with_origin(error, source)) from None
            raise self.with_file(error) from None
        self._log_removals(changes)
        # Another node may have stored the same entries, with a variable that this one lacks.
        for entry, problem in config_store.unresolved:
            if (entry.kind, entry.name) in ours:
                raise self.with_file(problem)

    def _log_removals(self, changes: list[Entry]) -> None:
        """A file cut between two entries cannot be told from one that was edited."""
        names = [f"{e.kind}.{e.name}" for e in changes if e.spec is None and e.from_file]
        if names:
            shown = ", ".join(names[:MAX_LOGGED_NAMES])
            log.warning("Removed %d that %s no longer names: %s.", len(names), self.file, shown)

    def with_file(self, error: ConfigError) -> ConfigError:
        """The error with the file's name added."""
        return error.within(self.file) if self.file else error


def _named_by(key: str, entries: list[Entry]) -> Entry | None:
    """The entry that an error's key names. Names may hold dots, so the longest match wins."""
    matching = (entry for entry in entries if f"{key}.".startswith(f"{entry.kind}.{entry.name}."))
    return max(matching, key=lambda entry: len(entry.name), default=None)


def _with_origin(error: ConfigError, entry: Entry) -> ConfigError:
    """Says where the entry came from, because it is not in the operator's file."""
    origin = {
        API: "was made through the API; change or delete it there first",
        ENVIRONMENT: "came from the environment, and stays while entries of the API use it",
    }.get(entry.origin, f"was stored from {entry.origin}")
    return ConfigError(error.key, f"{error.cause} ({entry.kind}.{entry.name} {origin})")
