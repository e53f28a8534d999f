"""The models that a limit is on."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Scope:
    """A tier, or some models. A call is in the tier that its model had when it was made."""

    tier: str | None
    models: tuple[str, ...] = ()
    # The tier's models now, for rows from before the ledger had tiers.
    assumed: frozenset[str] = field(default=frozenset(), compare=False)

    def has(self, model: str | None, tier: str | None) -> bool:
        """A user's own model is in no scope, and is given as None."""
        if self.tier is None:
            return model in self.models
        return tier == self.tier if tier else model in self.assumed

    def __str__(self) -> str:
        return f"{self.tier} models" if self.tier else ", ".join(self.models)
