"""What packs paid of a call, in the form that its ledger row keeps."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct


class Draw(Struct, frozen=True, array_like=True, gc=False):
    """One pack's part of a call, in nano-dollars or tokens. A correction's may be negative."""

    account: str  # the id of the pack's user
    pack: str
    usd: int
    tokens: int

    @property
    def amount(self) -> int:
        return self.usd or self.tokens


_decode = msgspec.json.Decoder(list[Draw]).decode
_encode = msgspec.json.Encoder().encode


def draws_of(packs: str | None) -> list[Draw]:
    """From a row's `packs`: for each unit, in the order in which they paid."""
    return _decode(packs) if packs else []


def packs_text(draws: list[Draw]) -> str | None:
    return _encode(draws).decode() if draws else None


def given_back(paid: list[Draw], usd: int, tokens: int) -> list[Draw]:
    """What returns to packs when a call turns out to have used so much less.

    Packs get theirs before the plan does. Of one user's packs, the last to pay is the first.
    """
    returned = []
    for account in dict.fromkeys(draw.account for draw in paid):
        for draw in reversed(paid):
            if draw.account == account:
                back = min(draw.usd, max(usd, 0)), min(draw.tokens, max(tokens, 0))
                usd, tokens = usd - back[0], tokens - back[1]
                if any(back):
                    returned.append(Draw(account, draw.pack, -back[0], -back[1]))
    return returned


def merged(draws: Iterable[Draw]) -> list[Draw]:
    """One for each pack that paid anything in the end."""
    sums: dict[tuple[str, str], tuple[int, int]] = {}
    for draw in draws:
        usd, tokens = sums.get((draw.account, draw.pack), (0, 0))
        sums[draw.account, draw.pack] = usd + draw.usd, tokens + draw.tokens
    return [Draw(*whose, *amounts) for whose, amounts in sums.items() if any(amounts)]
