"""The further places that serve a model. Each is a `Model` too, under the same name."""

from collections.abc import Container, Mapping

from msgspec import structs

import catalog
from catalog.families import find_relative
from catalog.schema import ModelFacts, Price, Quirks, ShippedModel
from gateway.config.currencies import DOLLAR, Currencies
from gateway.config.models import Model, Provider, overlay
from gateway.config.resolving import api_of, find_in_catalog, is_whole, resolve_model
from gateway.config.routes import check_reference
from gateway.config.schema import DeploymentSpec, ModelSpec
from gateway.core.errors import ConfigError


def place_of(deployment: Model) -> str:
    """Names it among the model's deployments."""
    return f"{deployment.provider.id} {deployment.upstream}"


def is_available(model: Model) -> bool:
    return not all(each.is_absent for each in model.deployments)


def first_present(model: Model) -> Model:
    """The deployment by whose price routes compare the model."""
    if not model.further:
        return model
    return next((each for each in model.deployments if not each.is_absent), model)


def only_at(model: Model, providers: Container[Provider]) -> Model:
    """Without its further deployments at any other provider."""
    kept = tuple(each for each in model.further if each.provider in providers)
    return model if kept == model.further else structs.replace(model, further=kept)


def with_deployments(
    model: Model,
    spec: ModelSpec,
    providers: Mapping[str, Provider],
    synced: Mapping[str, ShippedModel],
    currencies: Currencies,
) -> Model:
    further: list[Model] = []
    for at, written in enumerate(spec.deployments):
        key = f"models.{model.name}.deployments[{at}]"
        check_reference(f"{key}.provider", "provider", written.provider, providers)
        try:
            deployment = _resolve(
                model, spec, written, providers[written.provider], synced, currencies
            )
        except ConfigError as error:
            within = error.key.removeprefix(f"models.{model.name}")
            raise ConfigError(key + within, error.cause) from None
        if any(place_of(deployment) == place_of(other) for other in (model, *further)):
            cause = f"the model is already served as {deployment.upstream} by {written.provider}"
            raise ConfigError(key, cause)
        further.append(structs.replace(deployment, weight=written.weight))
    return structs.replace(model, further=tuple(further)) if further else model


def _resolve(
    model: Model,
    spec: ModelSpec,
    written: DeploymentSpec,
    provider: Provider,
    synced: Mapping[str, ShippedModel],
    currencies: Currencies,
) -> Model:
    upstream, preset = written.upstream or model.upstream, provider.spec.preset
    # What was written for one kind of provider may be wrong for another.
    alike = (preset, provider.dialect) == (model.provider.spec.preset, model.provider.dialect)
    listed = find_in_catalog(preset, upstream, synced) is not None
    price = written.price
    if not is_whole(price) and (alike or not listed):
        if price.currency not in (None, spec.price.currency or DOLLAR):
            cause = "needs both `input` and `output`, since its currency is not the model's"
            raise ConfigError(f"models.{model.name}.price", cause)
        price = overlay(spec.price, price)
    own = written.model_dump(include=set(ModelFacts.model_fields), exclude_none=True) | {
        "provider": provider.name,
        "upstream": upstream,
        "tier": model.facts.tier,
        "price": price,
        "dialect": written.dialect or (spec.dialect if alike else None),
        "quirks": overlay(spec.quirks, written.quirks) if alike else written.quirks,
    }
    unlisted = None if listed else _assumed(model, preset, upstream, synced)
    return resolve_model(
        model.name, spec.model_copy(update=own), provider, synced, unlisted, currencies
    )


def _assumed(
    model: Model, preset: str, upstream: str, synced: Mapping[str, ShippedModel]
) -> ModelFacts:
    """For an id that the preset does not list, such as a name chosen at Azure."""
    kin: ModelFacts | None = find_in_catalog(preset, model.upstream, synced)
    if kin is None:
        relative = find_relative(preset, upstream) or find_relative(preset, model.upstream)
        kin = relative.facts if relative else None
    dialect = kin.dialect if kin else None
    if not dialect and upstream.startswith("arn:"):  # it does not say whose model it is
        dialect, _ = api_of(catalog.preset(preset), model.upstream, model.dialect)
    assumed = {
        "price": model.shipped.price if model.shipped else Price(),
        "dialect": dialect,
        "quirks": kin.quirks if kin else Quirks(),
    }
    return model.facts.model_copy(update=assumed)
