"""The plan and the findings, as text."""

from decimal import Decimal

from gateway.cli.output import counted, dollars, escape
from gateway.cli.spending import describe_budget
from gateway.core.conversation import Json
from gateway.core.money import format_usd, to_nano
from gateway.doctor.setups import (
    as_pairs,
)

_STOPS = {
    "budget": "The budget ran out",
    "interrupted": "The run was interrupted",
    "unreachable": "The gateway stopped answering",
}


def describe(plan: Json) -> str:
    costs, budget = plan["likely_cost_usd"], plan["budget_usd"]
    total = sum(to_nano(Decimal(cost)) for cost in costs.values())
    return (
        f"Checking {counted(len(costs), 'model')} will likely cost {dollars(format_usd(total))}. "
        + describe_budget(budget and Decimal(budget), total)
    )


def show(found: Json) -> None:
    for model in found["models"]:
        billed = "" if model["cost_usd"] is None else f", billed {dollars(model['cost_usd'])}"
        print(escape(f"{model['model']} ({model['upstream']} at {model['provider']}){billed}"))
        for check in model["checks"]:
            _show_check(check)
        if not model["checks"]:
            print(f"  Not checked: {model['skipped'] or 'the run stopped'}.")
        for fix in model["fixes"]:
            print("\n  Run:" if fix["command"] else f"\n  Set in {escape(fix['origin'])}:")
            for line in (fix["command"] or fix["toml"]).split("\n"):
                print(f"    {escape(line)}")
        print()
    if found["stopped"]:
        print(f"{_STOPS[found['stopped']]}, so some checks were not made.")
    print(f"{counted(found['failed'], 'check')} failed. {_spent(found)}")


def _show_check(check: Json) -> None:
    status = "FAILED" if check["status"] == "failed" else check["status"]
    print(f"  {check['check']:<13}{status:<11}{escape(check['detail'])}")
    notes = []
    if warnings := check["warnings"]:
        told = (f"{code} ({detail})" if detail else code for code, detail in warnings.items())
        notes.append(f"warnings: {', '.join(told)}")
    if change := check["change"]:
        how = "passes with" if check["verified"] else "suggested"
        notes.append(f"{how}: {as_pairs(change)}")
    for note in notes:
        print(f"{'':<26}{escape(note)}")


def _spent(found: Json) -> str:
    user = escape(found["billed_to"])
    if found["spent_usd"] is None:
        return f"The ledger has what was spent under the user {user}."
    spent = f"Spent {dollars(found['spent_usd'])}"
    if Decimal(found["unbilled_usd"]):
        spent += f", and failed calls may have cost {dollars(found['unbilled_usd'])} more"
    return f"{spent}. The ledger has it under the user {user}."
