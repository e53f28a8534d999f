"""Cases from the requests that the gateway captured."""

from decimal import Decimal

from gateway.cli.output import (
    progress,
)
from gateway.cli.remote import (
    Admin,
    segment,
)
from gateway.cli.replay.cases import Case, Cases, NotReplayable, Outcome, prompt_of
from gateway.core.conversation import Call, Json, Message, Text
from gateway.core.errors import RequestError
from gateway.core.money import to_nano

# Those that shape an answer. The rest name the original user, session or trace.
_HEADERS = ("x-tallygate-task", "x-tallygate-compact")


def fetch(admin: Admin, filters: Json, limit: int) -> Cases:
    page = admin.every("/requests", limit, captured=True, **filters)
    found = read(admin, [request["request_id"] for request in reversed(page["data"])])
    if not page["data"]:
        found.notes.append("No captured request matches. A plan or route needs `capture = true`.")
    if page["next"] is not None:
        found.notes.append(f"These are the newest {limit} that match. --limit takes more.")
    return found


def read(admin: Admin, ids: list[str]) -> Cases:
    found = Cases()
    with progress() as bar:
        for id in bar.track(ids, description="Reading"):
            try:
                found.cases.append(_case(admin.call("GET", f"/requests/{segment(id)}")))
            except NotReplayable as why:
                found.skip(id, str(why))
            except RequestError:
                found.skip(id, "the request was malformed")
    return found


def _case(request: Json) -> Case:
    capture = request["capture"]
    if capture is None and request["captured"]:
        raise NotReplayable("reading a capture needs the role `admin`")
    if capture is None:
        raise NotReplayable("the capture has expired or was erased")
    if capture["body"] is None:
        raise NotReplayable("the request was too large to capture")
    prompt = prompt_of(capture["path"], capture["body"])
    finished = request["status"] == "ok"
    answer = _message(capture["answer"]) if finished and capture["answer"] else None
    return Case(
        id=request["request_id"],
        path=capture["path"],
        prompt=prompt,
        trace=request["trace_id"],
        headers={name: value for name, value in capture["headers"].items() if name in _HEADERS},
        expected=[answer] if answer else [],
        captured=Outcome(
            request_id=request["request_id"],
            model=request["model"],
            cost=sum(to_nano(Decimal(row["provider_cost_usd"])) for row in request["ledger"]),
            duration_ms=request["duration_ms"],
            warnings=list(request["warnings"]),
            output_tokens=request["output_tokens"],
            answer=answer,
            error=None if finished else request["error"] or request["status"],
        ),
    )


def _message(answer: Json) -> Message:
    made = enumerate(answer["tool_calls"])
    calls = [Call(call["id"], call["name"], call["arguments"], index) for index, call in made]
    return Message("assistant", [Text(answer["text"]), *calls])
