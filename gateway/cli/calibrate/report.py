"""What a calibration found, for programs and for people."""

from gateway.cli.calibrate import plot
from gateway.cli.calibrate.target import Target
from gateway.cli.output import dollars, escape, print_table
from gateway.core.conversation import Json
from gateway.routing.fit.calibration import Calibration
from gateway.routing.fit.curves import Point, cost_at
from gateway.routing.fit.training import DIALS

NEAR_BEST = 0.95

_NAMES = {
    "models": "the best mix of single models",
    "unfitted": "the unfitted route",
    "fitted": "the fitted route",
    "new_sources": "the fitted route on new sources",
}


def findings(found: Calibration, target: Target) -> Json:
    """Costs are dollars for a prompt."""
    name, best = max(found.singles.items(), key=lambda each: (each[1].quality, -each[1].cost))
    curves = {"unfitted": found.unfitted, "fitted": found.fitted}
    if found.new_sources:
        curves["new_sources"] = found.new_sources
    ways = {"models": list(found.singles.values())} | curves
    by_cost = sorted(found.singles.items(), key=lambda each: each[1].cost)
    return {
        "route": target.route,
        "quality": target.quality,
        "has_table": target.has_table,
        "prompts": found.fit.spec.prompts,
        "models": [{"model": model} | _figures(point) for model, point in by_cost],
        "curves": {
            way: [{"dial": dial} | _figures(each) for dial, each in zip(DIALS, points, strict=True)]
            for way, points in curves.items()
        },
        "best_model": name,
        "cost_near_best_usd": {
            way: cost_at(points, NEAR_BEST * best.quality) for way, points in ways.items()
        },
        "trust": found.trust,
        "gain": found.gain,
        "standard_error": found.error,
        "better": found.is_better(target.quality),
    }


def curves_of(found: Calibration) -> Json:
    """What is stored with the fit, for the console to draw."""
    return {
        "fitted": list(map(_figures, found.fitted)),
        "unfitted": list(map(_figures, found.unfitted)),
        "models": {name: _figures(point) for name, point in found.singles.items()},
    }


def show(found: Json) -> None:
    print(f"{found['prompts']:,} prompts, each routed by a fit that was made without it.")
    print(f"Quality is the mean score, and cost is for 1,000 prompts.\n\n{plot.as_text(found)}\n")
    models = [
        {"": mark, "model": each["model"], "quality": f"{each['quality']:.3f}", "cost": _cost(each)}
        for mark, each in zip(plot.MODEL_MARKS, found["models"], strict=False)
    ]
    print_table(models, list(models[0]))
    print()
    rows = [
        {"dial": f"{DIALS[step]:g}"}
        | {
            way.replace("_", " "): f"{points[step]['quality']:.3f} for {_cost(points[step])}"
            for way, points in found["curves"].items()
        }
        for step in range(0, len(DIALS), 2)
    ]
    print_table(rows, list(rows[0]))
    print(f"\nThe route's dial, `quality`, is at {found['quality']:g}.")
    if found["has_table"]:
        print("Its rules and its table still come first, and are left out of these figures.")
    _show_near_best(found)
    print(
        f"\nAt equal cost, the fit changes quality by {found['gain']:+.3f} "
        f"(standard error {found['standard_error']:.3f})."
    )


def _show_near_best(found: Json) -> None:
    best = next(each for each in found["models"] if each["model"] == found["best_model"])
    print(f"\nTo reach {NEAR_BEST:.0%} of the quality of {escape(best['model'])}, the best model:")
    for way, cost in found["cost_near_best_usd"].items():
        if cost is None:
            print(f"  {_NAMES[way]} does not reach it")
        else:
            share = f", {cost / best['cost_usd']:.0%} of its cost" if best["cost_usd"] else ""
            print(f"  {_NAMES[way]} costs {_cost({'cost_usd': cost})}{share}")


def _figures(point: Point) -> Json:
    return {"quality": point.quality, "cost_usd": point.cost}


def _cost(figures: Json) -> str:
    return dollars(f"{figures['cost_usd'] * 1_000:.6f}")
