"""What a replay is likely to cost, worked out without calling a provider."""

import math
import time
from decimal import Decimal

from catalog.schema import Price
from gateway.cli.output import (
    counted,
    dollars,
)
from gateway.cli.remote import (
    Admin,
    Failure,
)
from gateway.cli.replay.cases import CHAT_PATH, Case
from gateway.cli.spending import describe_budget
from gateway.config.currencies import currencies_shown
from gateway.config.problems import suggest
from gateway.core.conversation import Json
from gateway.core.errors import SetupError, quoted
from gateway.core.money import format_usd
from gateway.core.prices import PriceSchedule, RateCard, charge
from gateway.core.usage import Usage
from gateway.tokens.estimate import prompt_tokens

ASSUMED_OUTPUT = 400  # tokens, where no captured answer gives a length
ROUTED_SAMPLE = 20


def likely_costs(admin: Admin, cases: list[Case], targets: list[str]) -> dict[str, int]:
    """Nano-dollars for each target."""
    views = {model["name"]: model for model in admin.every("/models")["data"]}
    routes = {"auto", *(route["name"] for route in admin.every("/routes")["data"])}
    usages, likely = list(map(likely_usage, cases)), {}
    for target in targets:
        if target not in views and target not in routes:
            hint = suggest(target, [*views, *routes])
            raise SetupError(f"--to: there is no model or route {quoted(target)}{hint}")
        models = [target] if target in views else _routed(admin, cases, target)
        rate_cards = [rate_card_of(views[model]) for model in models if model in views]
        total = sum(rate_card.cost(usage) for rate_card in rate_cards for usage in usages)
        likely[target] = charge(total // len(models))
    return likely


def describe(cases: list[Case], likely: dict[str, int], budget: Decimal | None) -> str:
    costs = " and ".join(f"{dollars(format_usd(cost))} on {to}" for to, cost in likely.items())
    length = "as long as the captured ones" if cases[0].captured else f"of {ASSUMED_OUTPUT} tokens"
    bound = describe_budget(budget, sum(likely.values()))
    return (
        f"{counted(len(cases), 'request')} will likely cost {costs}, with answers {length}. {bound}"
    )


def likely_usage(case: Case) -> Usage:
    output = (case.captured and case.captured.output_tokens) or ASSUMED_OUTPUT * case.prompt.n
    cap = (case.prompt.max_output or output) * case.prompt.n
    return Usage(input=prompt_tokens(case.prompt), output=min(output, cap))


def rate_card_of(model: Json) -> RateCard:
    """From the admin API's view of a model."""
    price = Price.model_validate(model["price"])
    currency = currencies_shown(model).get(price.currency or "")
    return PriceSchedule(price, currency=currency).rate_card(time.time())


def _routed(admin: Admin, cases: list[Case], route: str) -> list[str | None]:
    """The models that the route picks for a spread of the cases. None is a fixed reply."""
    models, refusal = [], ""
    for case in cases[:: math.ceil(len(cases) / ROUTED_SAMPLE)]:
        body = _as_chat(case) | {"model": route}
        try:
            models.append(admin.call("POST", "/route", body, headers=case.headers)["model"])
        except Failure as failure:
            if failure.status is None:
                raise
            refusal = str(failure)
    if not models:
        raise Failure(f"The route {route} takes none of these requests. {refusal}")
    return models


def _as_chat(case: Case) -> Json:
    """A route is asked in chat's dialect only. The text is enough for an estimate."""
    if case.path == CHAT_PATH:
        return case.prompt.body
    turns = [turn for turn in case.prompt.messages if turn.role != "tool"]
    return {"messages": [{"role": turn.role, "content": turn.text} for turn in turns]}
