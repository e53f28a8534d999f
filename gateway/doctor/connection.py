"""Why a model gives no answer at all: its provider's address or key, or its own name there."""

import re
from difflib import get_close_matches

from msgspec import Struct

from gateway.config.providers import likelier_url
from gateway.core.conversation import Json
from gateway.doctor.replies import Fault
from gateway.doctor.setups import Change, Setup

_NO_ANSWER = re.compile("no connection|no answer|cannot be used")


class Diagnosis(Struct):
    """A cause, with the changes to the model that are worth trying, or one to its provider."""

    cause: str = ""
    of_model: list[Change] = []
    of_provider: Change = {}


def diagnose(setup: Setup, fault: Fault, listing: Json) -> Diagnosis:
    """`listing` is what the provider said when it was asked for its models with each key."""
    model = setup.model
    errors = " ".join(key["error"] or "" for key in listing["keys"])
    if errors.startswith("could not sign in"):
        return Diagnosis(f"The gateway {errors}")
    if "key was not accepted" in fault.message:
        return _key(setup)
    # A server with one model, such as llama.cpp's, answers to any name.
    blames_name = re.search(
        rf"HTTP 404|\bmodel\b|(?<!\w){re.escape(model.upstream)}(?!\w)", fault.message, re.I
    )
    if blames_name and listing["models"] and model.upstream not in listing["models"]:
        offered = listing["models"]
        near = offered if len(offered) == 1 else get_close_matches(model.upstream, offered, 1)
        cause = f"The provider does not list `{model.upstream}`, but {', '.join(offered[:5])}"
        more = f" and {len(offered) - 5} more." if offered[5:] else "."
        return Diagnosis(cause + more, [{"upstream": name} for name in near])
    if listing["models"] and not re.search("HTTP 40[45]", fault.message):
        return Diagnosis()
    if model.provider.preset.cloud and "HTTP 404" in fault.message and not errors.strip():
        return Diagnosis(f"Check that {model.provider.region} offers `{model.upstream}` to you.")
    if _NO_ANSWER.search(errors) or re.search("HTTP (30.|40[45])|not JSON", fault.message):
        url = None if _NO_ANSWER.search(errors) else likelier_url(model.provider)
        if variable := setup.provider["base_url_env"]:
            hint = f"; try {url}." if url else "."
            return Diagnosis(f"Check the address in {variable}, {model.provider.base_url}{hint}")
        cause = f"Check the provider's base_url, {model.provider.base_url}."
        return Diagnosis(cause, of_provider={"base_url": url} if url else {})
    return Diagnosis()


def _key(setup: Setup) -> Diagnosis:
    if not setup.provider["keys"] and (setup.model.provider.preset.cloud or setup.provider["auth"]):
        return Diagnosis("The cloud refuses the credentials of the gateway's machine.")
    if setup.provider["keys"]:
        return Diagnosis(f"Replace the key in {setup.provider['api_key_env'] or 'api_key'}.")
    name = re.sub(r"[^A-Z0-9]", "_", setup.provider["name"].upper()).lstrip("0123456789")
    variable = next(iter(setup.model.provider.preset.key_env), f"{name}_API_KEY")
    cause = f"The provider is sent no key. Set {variable} where the gateway runs."
    return Diagnosis(cause, of_provider={"api_key_env": variable})
