"""Account ids. A name can pass to a new user, and an id never does.

An id is a name and its generation: the count of users who had that name before. The first `alice`
has the id `alice`, and the next `1#alice`. No name begins with a number and `#`.
"""

OPERATOR = "(admin)"  # no user can have this name
UNSTORED = -1  # the generation of an end user whom a read names before they exist


def account_id(name: str, generation: int) -> str:
    return f"{generation}#{name}" if generation else name


def split_id(account: str) -> tuple[str, int]:
    """The name and the generation."""
    number, mark, name = account.partition("#")
    return (name, int(number)) if mark and number.lstrip("-").isdecimal() else (account, 0)


def payers_of(
    user: str, generation: int, owner: str | None, owner_generation: int, ancestors: str | None
) -> list[str]:
    """From a ledger row's columns, the accounts that it counts against, the user's first."""
    if ancestors:
        return [account_id(user, generation), *ancestors.split("\n")]
    above = [account_id(owner, owner_generation)] if owner else []
    return [account_id(user, generation), *above]
