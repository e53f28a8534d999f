"""Giving a user one of each kind of state, and seeing which of it a user has."""

import signal

from tests.harness.gateway import MODELS, eventually, warnings_of

CAROL = {"x-tallygate-user": "carol"}
BASE = f"""
own_key_networks = ["127.0.0.1/32"]
{MODELS}
[plans.paid]
limits = [{{ window = "total", usd = 1 }}]
cache_seconds = 600
own_base_urls = true
capture = true

[users.resident]
plan = "paid"
"""


def reload(gateway, more=""):
    before = gateway.log.count("was read again")
    gateway.write_config(BASE + more)
    gateway.process.send_signal(signal.SIGHUP)
    eventually(lambda: gateway.log.count("was read again") > before)


def in_file(name):
    return f'[users."{name}"]\nplan = "paid"\n'


def made(gateway, name, **key):
    gateway.change("PUT", f"/users/{name}", {"plan": "paid"})
    return gateway.key(name, **key)


def made_again(gateway, name, **key):
    gateway.change("DELETE", f"/users/{name}")
    return made(gateway, name, **key)


def add_own_provider(user, headers=None):
    url, models = f"{user.gateway.provider.url}/own", {"mine": {"upstream": "own"}}
    account = {"api_key": "own-key", "base_url": url, "models": models}
    return user.request("PUT", "/v1/me/providers/own", account, headers)


def leave_state(user, headers=None):
    """Spend, a cached answer, an own provider, a credit and a response, whose path it gives."""
    user.chat(model="light", headers=headers).raise_for_status()
    add_own_provider(user, headers).raise_for_status()
    name = user.request("GET", "/v1/me", headers=headers).json()["user"]
    user.gateway.change("POST", f"/users/{name}/credits", {"id": "first", "usd": 2})
    stored = user.request("POST", "/v1/responses", {"model": "light", "input": "Hi"}, headers)
    return f"/v1/responses/{stored.json()['id']}"


def state(user, response, headers=None):
    limit = user.request("GET", "/v1/me", headers=headers).json()["limits"][0]
    return {
        "limit": limit["limit"],
        "spent": limit["spent"],
        "providers": len(user.request("GET", "/v1/me/providers", headers=headers).json()["data"]),
        "own model": user.request("GET", "/v1/models/mine", headers=headers).status_code,
        "response": user.request("GET", response, headers=headers).status_code,
        "cached": "cache_hit" in warnings_of(user.chat(model="light", headers=headers)),
    }


KEPT = {
    "limit": "3",
    "spent": "0.00004",
    "providers": 1,
    "own model": 200,
    "response": 200,
    "cached": True,
}
FRESH = {
    "limit": "1",
    "spent": "0",
    "providers": 0,
    "own model": 404,
    "response": 404,
    "cached": False,
}
