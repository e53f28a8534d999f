"""Cases from the requests that the gateway captured."""

from decimal import Decimal

from rich.console import Console
from rich.progress import track

from gateway.cli.remote import Admin, segment
from gateway.cli.replay.cases import Case, Cases, Outcome, Unfit, prompt_of
from gateway.core.conversation import Call, Json, Message, Prompt, Text
from gateway.core.errors import RequestError
from gateway.core.money import to_nano
from gateway.safeguards import json_answer

# Those that shape an answer. The rest name the original user, session or trace.
_HEADERS = ("x-tallygate-task", "x-tallygate-compact")
# The warning that tells of each kind of second call whose answer the client got.
_SECOND_CALLS = {"tool_call_repaired": "repair", "json_reformatted": "reformat"}


def fetch(admin: Admin, filters: Json, limit: int) -> Cases:
    page = admin.every("/requests", limit, captured=True, **filters)
    found, bar = Cases(), Console(stderr=True)
    if not page["data"]:
        found.notes.append("No captured request matches. A plan or route needs `capture = true`.")
    if page["next"] is not None:
        found.notes.append(f"These are the newest {limit} that match. --limit takes more.")
    ids = [request["request_id"] for request in reversed(page["data"])]
    for id in track(ids, "Reading", console=bar, transient=True, disable=not bar.is_terminal):
        try:
            found.cases.append(_case(admin.call("GET", f"/requests/{segment(id)}")))
        except Unfit as why:
            found.skip(id, str(why))
        except RequestError:
            found.skip(id, "the request was malformed")
    return found


def _case(request: Json) -> Case:
    capture = request["capture"]
    if capture is None:
        raise Unfit("the capture has expired or was erased")
    if capture["body"] is None:
        raise Unfit("the request was too large to capture")
    prompt = prompt_of(capture["path"], capture["body"])
    answer = _delivered(request, prompt) if request["status"] == "ok" else None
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
            error=None if request["status"] == "ok" else request["error"] or request["status"],
        ),
    )


def _delivered(request: Json, prompt: Prompt) -> Message | None:
    """A capture has what providers said. A replayed answer is mended, so this one must be too."""
    capture, warnings = request["capture"], request["warnings"]
    used = {purpose for code, purpose in _SECOND_CALLS.items() if code in warnings}
    seconds = [c["answer"] for c in capture["calls"] if c["purpose"] in used and c["answer"]]
    answer = seconds[-1] if seconds else capture["answer"]
    if answer is None:
        return None
    text = answer["text"]
    if prompt.format and {"json_repaired", "json_reformatted"} & warnings.keys():
        text = json_answer.mend(text, prompt.format).text
    calls = [
        Call(call["id"], call["name"], call["arguments"], index)
        for index, call in enumerate(answer["tool_calls"])
    ]
    return Message("assistant", [Text(text), *calls])
