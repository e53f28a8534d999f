"""Checks that hold for every statement."""

from fractions import Fraction

FIGURES = (
    *("requests", "input_tokens", "output_tokens", "cost_usd", "plan_usd", "pack_usd"),
    *("plan_tokens", "pack_tokens", "amount", "plan_amount", "pack_amount"),
)


def total(lines, figure="cost_usd"):
    return sum(Fraction(line[figure]) for line in lines)


def check_adds_up(statement):
    for section in ("by_member", "by_model", "by_tag"):
        for figure in FIGURES:
            assert total(statement[section], figure) == Fraction(statement[figure]), section
    for figure in ("pack_usd", "pack_tokens"):
        assert total(statement["packs"], figure) == Fraction(statement[figure])
    for whole, plan, packs in (FIGURES[3:6], FIGURES[8:]):
        assert Fraction(statement[whole]) == Fraction(statement[plan]) + Fraction(statement[packs])


def statements_of(gateway, name):
    """Each with its lines, oldest first."""
    path = f"/users/{name}/statements"
    found = [gateway.get(f"{path}/{each['start']}") for each in gateway.get(path)["data"]]
    for statement in found:
        check_adds_up(statement)
    return found[::-1]
