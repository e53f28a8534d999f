"""How a deployment's latest calls went. It is shown to the operator, and decides nothing."""

import time

from msgspec import Struct

from gateway.upstream.failures import Failure, Kind

MAX_CAUSE = 300


class LastCalls(Struct):
    """Times are in seconds since the epoch, and 0 for never."""

    failures: int = 0  # since the last success
    succeeded_at: float = 0
    failed_at: float = 0
    kind: Kind | None = None
    cause: str = ""

    def succeeded(self) -> None:
        self.failures, self.succeeded_at = 0, time.time()

    def failed(self, failure: Failure) -> None:
        if not (failure.may_quote_prompt or failure.kind in ("stale_connection", "skipped")):
            self.failures += 1
            self.failed_at, self.kind = time.time(), failure.kind
            self.cause = failure.cause[:MAX_CAUSE]
