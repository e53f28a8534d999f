"""What the config file, or with none the environment, asks for."""

import os
from dataclasses import dataclass
from pathlib import Path

from gateway.config import sources
from gateway.config.entries import Entry
from gateway.core.errors import ConfigError
from gateway.routing.classifier import Classifier
from gateway.store.registry import Registry


@dataclass
class Configuration:
    entries: list[Entry]
    file: str | None = None

    @classmethod
    def read(cls, file: Path | None) -> "Configuration":
        if file:
            return cls(sources.from_file(file), str(file))
        return cls(sources.from_environment(os.environ))

    @classmethod
    async def stored(cls, registry: Registry) -> "Configuration":
        await registry.refresh()
        return cls(list(registry.snapshot.entries["settings"].values()))

    def classifier(self) -> Classifier:
        named = (entry.spec.classifier for entry in self.entries if entry.kind == "settings")
        weights = next(named, None)
        try:
            return Classifier.load(Path(weights) if weights else None)
        except (ValueError, OSError) as error:
            raise ConfigError("classifier", str(error), self.file) from None

    async def apply(self, registry: Registry) -> None:
        try:
            await registry.change(
                lambda stored: sources.reconcile(stored, self.entries, has_file=bool(self.file)),
                actor=self.file or "environment",
            )
        except ConfigError as error:
            raise self.blame(error) from None
        # Another node may have stored the same entries, with a variable that this one lacks.
        ours = {(entry.kind, entry.name) for entry in self.entries}
        for entry, problem in registry.unresolved:
            if (entry.kind, entry.name) in ours:
                raise self.blame(problem)

    def blame(self, error: ConfigError) -> ConfigError:
        return error.within(self.file) if self.file else error
