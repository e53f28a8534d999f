"""Ledger rows made up for tests of the stores."""

import secrets

from gateway.core.records import LedgerRow


def row(user="alice", cost=1, **more):
    texts = ("key_id", "plan", "requested_model", "model", "provider", "task")
    zeros = ("cached_tokens", "cache_write_tokens", "reasoning_tokens", "started_at", "duration_ms")
    fields = {
        **dict.fromkeys(texts, "x"),
        **dict.fromkeys(zeros, 0),
        **dict.fromkeys(("trace_id", "owner", "downgraded_from")),
        "request_id": secrets.token_hex(8),
        "step": 1,
        "purpose": "answer",
        "status": "ok",
        "input_tokens": 2,
        "output_tokens": 1,
        "counted_tokens": 3,
        "counted_requests": 1,
        "own_key": False,
        "estimated": False,
        "provider_cost": cost,
    }
    return LedgerRow(user=user, cost=cost, **fields | more)
