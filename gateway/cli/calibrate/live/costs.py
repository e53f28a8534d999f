"""What the rest of a calibration is likely to cost, worked out without calling a provider."""

from collections import Counter
from decimal import Decimal

from gateway.cli.calibrate.live import grading
from gateway.cli.calibrate.live.trials import Trials
from gateway.cli.output import counted, dollars
from gateway.cli.replay.estimate import ASSUMED_OUTPUT, likely_usage, rate_card_of
from gateway.cli.spending import describe_budget
from gateway.core.money import format_usd
from gateway.core.prices import charge
from gateway.core.usage import Usage
from gateway.tokens.estimate import estimate_text

JUDGE = "the judge"
VERDICT_TOKENS = 100  # as is usual without thinking


def of_what_is_left(trials: Trials) -> dict[str, int]:
    """Nano-dollars, for each model that has answers to give, and for the judge."""
    setup, costs = trials.setup, Counter[str]()
    names = filter(None, [*setup.models, setup.judge])
    rates = {name: rate_card_of(setup.views[name]) for name in names}
    added = estimate_text(setup.instructions.get("system", ""))
    instruction = estimate_text(grading.INSTRUCTION)
    for trial in trials.left():
        usage = likely_usage(trial.case)
        if setup.judge:
            read = instruction + min(usage.input, grading.MAX_CHARACTERS // 3) + usage.output
            costs[JUDGE] += rates[setup.judge].cost(Usage(input=read, output=VERDICT_TOKENS))
        if not trials.answer(trial):
            usage.input += added
            costs[trial.model] += rates[trial.model].cost(usage)
    return {name: charge(cost) for name, cost in costs.most_common()}


def describe(trials: Trials, likely: dict[str, int], budget: Decimal | None) -> str:
    total, first = sum(likely.values()), trials.by_case[0][0].case
    saved = sum(trials.answer(trial) is not None for each in trials.by_case for trial in each)
    known = f"{trials.saved.path} has {counted(saved, 'answer')} already. The rest of "
    shares = ", ".join(f"{dollars(format_usd(cost))} on {name}" for name, cost in likely.items())
    length = "as long as the captured ones" if first.captured else f"of {ASSUMED_OUTPUT} tokens"
    return (
        f"{known if saved else ''}{counted(len(trials.by_case), 'prompt')} on "
        f"{len(trials.setup.models)} models will likely cost {dollars(format_usd(total))} "
        f"({shares}), with answers {length}. {describe_budget(budget, total)}"
    )
