"""A pack and what remains of it, as operators and users are shown it."""

import time
from itertools import islice

from gateway.api.replies import timestamp
from gateway.config.packs import Pack
from gateway.config.snapshot import Snapshot
from gateway.core.account_ids import split_id
from gateway.core.conversation import Json
from gateway.core.money import format_usd
from gateway.store.purses import Purses

MAX_SHOWN = 100  # of each account


async def live_packs(
    purses: Purses, payers: list[str], snapshot: Snapshot, now: float
) -> list[Json]:
    if not (accounts := [payer for payer in payers if payer in snapshot.packs]):
        return []
    await purses.catch_up()
    return [
        pack_view(pack, purse.used[pack.id])
        for account, purse in (await purses.of(accounts, snapshot, now)).items()
        for pack in islice(purse.live(snapshot.packs[account], now), MAX_SHOWN)
    ]


def pack_view(pack: Pack, used: int) -> Json:
    """Without the operator's note."""
    spec, unused = pack.spec, pack.amount - used
    show = format_usd if pack.unit == "usd" else str
    if spec.voided_at:
        status = "voided"
    elif not unused:
        status = "used_up"
    else:
        status = "expired" if pack.expires <= time.time() else "live"
    return {
        "id": pack.id,
        "user": split_id(spec.account)[0],
        "status": status,
        "unit": pack.unit,
        "usd": format_usd(pack.amount) if pack.unit == "usd" else None,
        "tokens": spec.tokens,
        "used": show(used),
        "remaining": show(unused if status == "live" else 0),
        "forfeited": show(0 if status == "live" else unused),
        "created_at": timestamp(spec.created_at.timestamp()),
        "expires_at": spec.expires_at and timestamp(pack.expires),
        "voided_at": spec.voided_at and timestamp(spec.voided_at.timestamp()),
    }
