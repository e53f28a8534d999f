"""`tallygate eval`: how well labelled prompts are read, and what routing them would cost."""

from collections import Counter
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec import Struct, to_builtins

from gateway.cli.output import (
    AsJson,
    print_json,
    progress,
)
from gateway.core.errors import SetupError
from gateway.core.tasks import TASKS

if TYPE_CHECKING:
    from catalog.schema import Tier
    from gateway.routing.classifier.scoring import Score
    from gateway.routing.query import RoutingState

_MODEL_HELP = "A catalog model, as ID or PRESET/ID. Default: the preset's cheapest of the tier."
ModelOption = Annotated[str | None, typer.Option(help=_MODEL_HELP)]


class Priced(Struct):
    """A catalog model with its list price."""

    model: str
    input: Decimal  # USD per million tokens
    output: Decimal

    def cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        return (self.input * input_tokens + self.output * output_tokens) / 1_000_000


class Cost(Struct):
    """What the prompts would cost, routed and on the flagship."""

    models: dict[str, str]
    prompts: dict[str, int]
    output_tokens: int
    routed_usd: Decimal
    flagship_usd: Decimal
    saving: float | None  # None when the flagship is free


def evaluate(
    file: Annotated[Path, typer.Argument(help="JSON Lines or CSV with `text` and `task`.")],
    weights: Annotated[Path | None, typer.Option(help="From `tallygate train`.")] = None,
    encoder: Annotated[
        bool, typer.Option("--encoder", help="Add the pretrained encoder, downloaded if need be.")
    ] = False,
    encoder_folder: Annotated[
        Path | None, typer.Option(help="Add the pretrained encoder from this folder.")
    ] = None,
    preset: Annotated[str, typer.Option(help="Whose catalog prices to use.")] = "openai",
    light: ModelOption = None,
    standard: ModelOption = None,
    flagship: ModelOption = None,
    output_tokens: Annotated[int, typer.Option(min=0, help="Assumed for each answer.")] = 400,
    as_json: AsJson = False,
) -> None:
    """Measure the classifier on labelled prompts. Needs no server and calls no provider."""
    from gateway.config.environment import Environment
    from gateway.core.conversation import Message, Prompt, Text
    from gateway.routing.classification import turns_to_encode
    from gateway.routing.classifier import Classifier
    from gateway.routing.classifier.labelled import read_labelled
    from gateway.routing.classifier.scoring import ScoredPrompt, score
    from gateway.routing.decision import RouteRequest
    from gateway.routing.router import route
    from gateway.tokens.estimate import estimate_text
    from gateway.upstream.encoder import load_encoder

    try:
        rows = read_labelled(file)
        classifier = Classifier.load(weights)
        prices = {
            "light": _priced(preset, "light", light),
            "standard": _priced(preset, "standard", standard),
            "flagship": _priced(preset, "flagship", flagship),
        }
        source = str(encoder_folder) if encoder_folder else encoder
        loaded = load_encoder(source, Environment().offline) if source else None
    except ValueError as error:
        raise SetupError(str(error)) from None

    scored = []
    sent: Counter[str] = Counter()
    routed = baseline = Decimal(0)
    state = _routing_state(prices)
    with progress() as bar:
        for row in bar.track(rows, description="Reading"):
            messages = [Message("user", [Text(row.text)])]
            prompt = Prompt(dialect="chat", body={}, model="auto", messages=messages)
            turns = turns_to_encode(messages, classifier) if loaded else []
            opinions = {turn.text: loaded.opinion(turn) for turn in turns} if loaded else {}
            decision = route(RouteRequest(state, prompt, classifier.with_opinions(opinions)))
            found, tier = decision.classification, decision.candidates.model.name
            scored.append(ScoredPrompt(row.task, found.task, found.confidence, tier == "light"))
            sent[tier] += 1
            input_tokens = estimate_text(row.text)
            routed += prices[tier].cost(input_tokens, output_tokens)
            baseline += prices["flagship"].cost(input_tokens, output_tokens)

    cost = Cost(
        models={tier: price.model for tier, price in prices.items()},
        prompts={tier: sent[tier] for tier in prices},
        output_tokens=output_tokens,
        routed_usd=routed,
        flagship_usd=baseline,
        saving=float(1 - routed / baseline) if baseline else None,
    )
    if as_json:
        print_json(to_builtins(score(scored)) | {"cost": to_builtins(cost)})
    else:
        _show(score(scored), cost)


def _routing_state(prices: dict[str, Priced]) -> "RoutingState":
    """A healthy gateway with one model for each tier, named after it, and a user with no limits."""
    from gateway.config.account_specs import PlanSpec
    from gateway.config.plans import resolve_plan
    from gateway.config.snapshot import Snapshot
    from gateway.config.sources import from_document
    from gateway.core.shares import Consumer
    from gateway.routing.query import RoutingState
    from gateway.routing.requirements import Access
    from gateway.upstream.health import ConsumerHealth, Health

    models = {
        tier: {
            "provider": "any",
            "tier": tier,
            "price": {"input": each.input, "output": each.output},
        }
        for tier, each in prices.items()
    }
    document = {"providers": {"any": {"base_url": "http://never-called.invalid"}}, "models": models}
    snapshot = Snapshot({}).apply(from_document(document, "eval"))
    access = Access(resolve_plan("eval", PlanSpec()), None, {})
    health = ConsumerHealth(Health(), Consumer("", ""))
    return RoutingState(access, snapshot, health, now=0, requested="auto")


def _priced(preset: str, tier: "Tier", name: str | None) -> Priced:
    import catalog

    if name and name.partition("/")[0] in catalog.PRESET_NAMES and "/" in name:
        preset, _, name = name.partition("/")
    if preset not in catalog.PRESET_NAMES:
        raise ValueError(
            f"unknown preset {preset!r}; choose from {', '.join(catalog.PRESET_NAMES)}"
        )
    candidates = [
        Priced(known, model.price.input, model.price.output)
        for known, model in catalog.preset(preset).models.items()
        if model.price.input is not None and model.price.output is not None
        if (name in (known, *model.aliases) if name else model.current and model.tier == tier)
        if model.output == ["text"]
    ]
    if not candidates:
        wanted = f"text model {name!r}" if name else f"{tier} model"
        raise ValueError(f"{preset} has no priced {wanted}; name one with --{tier} PRESET/ID")
    return min(candidates, key=lambda price: price.input + price.output)


def _show(result: "Score", cost: Cost) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(highlight=False, markup=False)
    console.print(f"Prompts            {result.prompts:,}")
    console.print(f"Task accuracy      {_percent(result.accuracy)}")
    console.print(f"Heavy sent light   {_percent(result.heavy_sent_light)}")
    console.print(f"Light kept light   {_percent(result.light_kept_light)}")
    console.print(f"Calibration error  {_percent(result.calibration_error)}\n")

    columns = [task for task in TASKS if any(task in row for row in result.confusion.values())]
    table = Table("label \\ read as", box=box.SIMPLE_HEAD, padding=0, show_edge=False)
    for task in columns:
        table.add_column(task[:4], justify="right")
    table.add_column("right", justify="right")
    for label, row in result.confusion.items():
        right = f"{row.get(label, 0) / sum(row.values()):.0%}"
        table.add_row(label, *(str(row.get(task, ".")) for task in columns), right)
    console.print(table)

    console.print(f"\nCost at list prices, with {cost.output_tokens:,} output tokens an answer")
    for tier, model in cost.models.items():
        console.print(f"  {tier:<9}{cost.prompts[tier]:>8,}  {model}")
    console.print(f"Routed             ${cost.routed_usd:,.4f}")
    console.print(f"Always flagship    ${cost.flagship_usd:,.4f}")
    console.print(f"Saving             {_percent(cost.saving)}")


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
