"""A route's fit: what `tallygate calibrate` learnt of its models, as stored and as loaded."""

import struct
from base64 import b64decode
from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from catalog.schema import Strict
from gateway.config.models import Model
from gateway.config.routes import Route
from gateway.config.values import Share
from gateway.core.lanes import Lanes

# Raise it with any change to `routing/fit/features.py`. Fits of another version are set aside.
FEATURES_VERSION = 1
MAX_FEATURES = 4_096
MAX_MODELS = 64
WEIGHT_UNIT = 8_192  # a weight of 1
DIAL_STEPS = 20

Name = Annotated[str, Field(max_length=200)]


class Measured(Strict):
    """One model's averages on the prompts that were fitted."""

    upstream: Name
    quality: Share
    output_tokens: Annotated[int, Field(ge=0, le=10**7, description="Thinking included")]


class CurvePoint(Strict):
    """The mean quality and cost for a prompt."""

    quality: Share
    cost_usd: Annotated[float, Field(ge=0, allow_inf_nan=False)]


_Curve = Annotated[list[CurvePoint], Field(min_length=DIAL_STEPS + 1, max_length=DIAL_STEPS + 1)]


class Curves(Strict):
    """What each step of the dial gave on prompts that were held out, and each model alone."""

    fitted: _Curve
    unfitted: _Curve
    models: Annotated[dict[Name, CurvePoint], Field(max_length=MAX_MODELS)]


class FitSpec(Strict):
    """A fit. It holds hashes of words, and no text."""

    features_version: int
    created_at: datetime
    prompts: Annotated[int, Field(ge=1)]
    models: Annotated[dict[Name, Measured], Field(min_length=2, max_length=MAX_MODELS)]
    familiar: Share = Field(description="The share of known features at which fading begins")
    dials: list[Share] = Field(
        min_length=DIAL_STEPS + 1,
        max_length=DIAL_STEPS + 1,
        description="What each step of the route's dial stands for in the choice",
    )
    weights: str = Field(
        description="Base64: for each feature a 32-bit hash, then 16 bits for each model by name"
    )
    curves: Curves | None = Field(
        default=None, description="For people; routing does not read them"
    )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.dials != sorted(self.dials):
            raise ValueError("`dials` must not fall")
        if self.features_version == FEATURES_VERSION:
            size = len(b64decode(self.weights, validate=True))
            rows, rest = divmod(size, row_format(len(self.models)).size)
            if rest or rows > MAX_FEATURES:
                raise ValueError(f"`weights` must be whole rows, and {MAX_FEATURES} at most")
        return self


def row_format(models: int) -> struct.Struct:
    return struct.Struct(f"<I{models}h")


class Fit:
    """A fit that is ready to predict."""

    def __init__(self, spec: FitSpec, route: str = "") -> None:
        self.spec = spec
        self.id = f"{route} {spec.created_at.isoformat()}"
        self.names = sorted(spec.models)
        self.averages = [spec.models[name].quality for name in self.names]
        self._measured = {(name, each.upstream): each for name, each in spec.models.items()}
        self.lanes = Lanes(len(self.names), "i")
        self.is_readable = spec.features_version == FEATURES_VERSION
        data = b64decode(spec.weights) if self.is_readable else b""
        rows = row_format(len(self.names)).iter_unpack(data)
        self.table = {feature: self.lanes.pack(*row) for feature, *row in rows}

    def measured(self, model: Model) -> Measured | None:
        """None also if the name has been given to another model since."""
        return None if model.provider.owner else self._measured.get((model.name, model.upstream))

    def why_unused(self, route: Route | None) -> str | None:
        if route is None:
            return "there is no such route"
        if not self.is_readable:
            return "it was made by a release that reads prompts differently"
        if route.strategy != "task":
            return f"the route's strategy is `{route.strategy}`, and a fit needs `task`"
        if sum(self.measured(model) is not None for model in route.models) < 2:
            return "it has measured fewer than two of the route's models"
        return None

    def unmeasured(self, route: Route) -> list[str]:
        chat = (model for model in route.models if answers_chats(model))
        return [model.name for model in chat if not self.measured(model)]


def answers_chats(model: Model) -> bool:
    return "text" in model.facts.output and not model.quirks.completions_only


def in_force(fits: Mapping[str, Fit], routes: Mapping[str, Route]) -> dict[str, Fit]:
    return {name: fit for name, fit in fits.items() if not fit.why_unused(routes.get(name))}
