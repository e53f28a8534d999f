"""Models with round prices, and the calls and purchases of tests of packs."""

from tests.harness.provider import answer, usage

# A hundred tokens of output cost $0.001 on each, or $0.01 on `best`. Input is free.
_MODELS = {"even": ("standard", 10), "small": ("light", 10), "best": ("flagship", 100)}


def filling(wait=0):
    """An answer that is as long as its cap, to a prompt of ten tokens."""

    def reply(request, body):
        return answer(counts=usage(10, body["max_tokens"]), wait=wait)(request, body)

    return reply


def add_models(gateway):
    for name, (tier, rate) in _MODELS.items():
        model = {"provider": "mock", "tier": tier, "price": {"input": 0, "output": rate}}
        gateway.change("PUT", f"/models/{name}", model)


def call(user, tokens=100, model="even", **more):
    return user.chat(model=model, max_tokens=tokens, **more)


def buy(user, id, **terms):
    return user.gateway.change("POST", f"/users/{user.name}/packs", {"id": id} | terms)


def void(user, id):
    return user.gateway.change("DELETE", f"/users/{user.name}/packs/{id}")


def packs_of(user, field="remaining"):
    found = user.gateway.get(f"/users/{user.name}/packs", limit=1000)["data"]
    return {pack["id"]: pack[field] for pack in found}


def spent_of(user):
    """What each limit has counted against the plan."""
    return [limit["spent"] for limit in user.me()["limits"]]
