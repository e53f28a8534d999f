"""`/v1/me/providers`: a user's own accounts with providers."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

import catalog
from gateway.accounts.principal import Principal
from gateway.api.me import principal_of
from gateway.api.replies import json_body, reply, services_of
from gateway.config.account_specs import PlanSpec
from gateway.config.entries import Entry, check_name
from gateway.config.problems import validated
from gateway.config.provider_variables import check_written_keys
from gateway.config.schema import OwnProviderSpec
from gateway.config.snapshot import Entries, account_entry
from gateway.core.account_ids import UNSTORED
from gateway.core.conversation import Json
from gateway.core.errors import ConfigError, RequestError, quoted

MAX_OWN_PROVIDERS = 20


async def list_providers(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    _refuse_confined(principal)
    theirs = _theirs(services.config_store.snapshot.entries, principal)
    return reply({"data": [_show(entry) for entry in theirs], "next": None})


async def put_provider(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    name = _own_name(request, principal)
    spec = validated(OwnProviderSpec, await json_body(request, *principal.consumer))
    if spec.api_key is None and catalog.preset(spec.preset).needs_key:
        raise ConfigError("api_key", f"is required with the preset `{spec.preset}`")
    check_written_keys("api_key", spec.api_key)
    for model in spec.models:
        check_name("models", model)
    _check_plan(principal.plan.spec, spec)
    entry = Entry("own_providers", name, spec)
    if principal.generation == UNSTORED:
        principal = await principal_of(request, create=True)

    def edit(entries: Entries) -> list[Entry]:
        principal.entry_in(entries)
        others = [other for other in _theirs(entries, principal) if other.name != name]
        taken = {model for other in others for model in _model_names(other.spec)}
        if len(others) >= MAX_OWN_PROVIDERS:
            message = f"A user has {MAX_OWN_PROVIDERS} providers at most."
        elif clashes := taken.intersection(_model_names(spec)):
            message = f"Another provider of yours has a model named {quoted(min(clashes))}."
        else:
            return [entry]
        raise RequestError(409, "conflict", message)

    await services.config_store.change(edit, principal.key_id)
    return reply(_show(entry))


async def delete_provider(request: Request) -> Response:
    services, principal = services_of(request), await principal_of(request)
    name = _own_name(request, principal)

    def edit(entries: Entries) -> list[Entry]:
        if all(entry.name != name for entry in _theirs(entries, principal)):
            message = f"You have no provider {quoted(request.path_params['name'])}."
            raise RequestError(404, "not_found", message)
        return [Entry("own_providers", name, None)]

    edit(services.config_store.snapshot.entries)  # so that a 404 delays no change
    await services.config_store.change(edit, principal.key_id)
    return reply({"deleted": True})


def _refuse_confined(principal: Principal) -> None:
    if principal.key.confined_to:
        message = (
            "This key cannot use providers of your own. Ask the gateway's admin for one that can."
        )
        raise RequestError(403, "field_not_allowed", message)


def _own_name(request: Request, principal: Principal) -> str:
    _refuse_confined(principal)
    # Such a key could otherwise send its user's other traffic to an account that it controls.
    if principal.key.models is not None:
        message = "A key that is limited to certain models cannot change providers."
        raise RequestError(403, "field_not_allowed", message)
    check_name("providers", name := request.path_params["name"])
    return f"{principal.user}/{name}"


def _check_plan(plan: PlanSpec, spec: OwnProviderSpec) -> None:
    # A preset that needs no key leads to a server on the operator's own machine.
    has_address = spec.base_url or not catalog.preset(spec.preset).needs_key
    if not plan.own_keys or (has_address and not plan.own_base_urls):
        what = "a base URL" if plan.own_keys else "provider keys"
        message = f"Your plan does not allow {what} of your own."
        raise RequestError(403, "field_not_allowed", message)


def _model_names(spec: OwnProviderSpec) -> list[str]:
    shipped = catalog.preset(spec.preset).models.items()
    return list(spec.models) or [name for name, model in shipped if model.current]


def _theirs(entries: Entries, principal: Principal) -> list[Entry]:
    if not account_entry(entries, principal.account_id):
        return []  # any under that name are another user's
    user = principal.user
    return [e for e in entries["own_providers"].values() if e.name.rpartition("/")[0] == user]


def _show(entry: Entry) -> Json:
    return {
        "name": entry.name.rpartition("/")[2],
        "preset": entry.spec.preset,
        "base_url": entry.spec.base_url,
        **entry.spec.model_dump(include={"region", "project"}, exclude_none=True),
        "models": _model_names(entry.spec),
    }


ROUTES = [
    Route("/v1/me/providers", list_providers),
    Route("/v1/me/providers/{name}", put_provider, methods=["PUT"]),
    Route("/v1/me/providers/{name}", delete_provider, methods=["DELETE"]),
]
