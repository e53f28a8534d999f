"""The router's inputs without a running gateway."""

from functools import cache

import catalog
from gateway.config.account_specs import PlanSpec
from gateway.config.plans import resolve_plan
from gateway.config.snapshot import Snapshot
from gateway.config.sources import from_document, from_environment
from gateway.core.conversation import Message, Prompt, Text
from gateway.core.shares import Consumer
from gateway.routing.classifier import Classifier
from gateway.routing.decision import RouteRequest
from gateway.routing.query import RoutingState
from gateway.routing.requirements import Access
from gateway.upstream.health import ConsumerHealth, Health

classifier = cache(Classifier.load)


def _state(snapshot):
    access = Access(resolve_plan("any", PlanSpec()), None, {})
    return RoutingState(access, snapshot, ConsumerHealth(Health(), Consumer("", "")), 0, "auto")


def state_of(models, auto=None):
    document = {
        "providers": {"any": {"base_url": "http://never-called.invalid"}},
        "models": {name: {"provider": "any"} | model for name, model in models.items()},
        "routes": {"auto": auto or {}},
    }
    return _state(Snapshot({}).apply(from_document(document, "test")))


def keys_of(*presets):
    return {catalog.preset(name).key_env[0]: "never-sent" for name in presets}


def state_with_keys(environment):
    return _state(Snapshot(environment).apply(from_environment(environment)))


def prompt_of(*texts):
    """The user's and the assistant's turns, in turn."""
    roles = ("user", "assistant")
    messages = [Message(roles[at % 2], [Text(text)]) for at, text in enumerate(texts)]
    return Prompt(dialect="chat", body={}, model="auto", messages=messages)


def request_of(state, prompt, previous=None):
    return RouteRequest(state, prompt, classifier(), previous=previous)
