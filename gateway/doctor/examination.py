"""Running one model's checks in turn, and trying remedies for those that fail.

A change is suggested when the check has passed with it, and it stays in force for the later checks.
So the changes of all findings work together.
"""

import re
import secrets
from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from gateway.core.conversation import Json
from gateway.doctor import remedies
from gateway.doctor.checks import Check, checks_for
from gateway.doctor.connection import diagnose
from gateway.doctor.replies import Fault, Reply
from gateway.doctor.setups import Change, Setup

MAX_TRIALS = 8  # of changes, for one check
ANSWER_CAP = 128  # a weak model rambles up to any cap, which takes minutes on a CPU
REASONING_CAP = 2_048

Status = Literal["ok", "repaired", "failed", "undeclared", "absent", "unjudged"]

# The gateway changed the model's own answer.
_REPAIRS = {
    *("think_tags_moved", "tool_call_recovered", "markup_stripped", "tool_call_repaired"),
    *("json_repaired", "finish_reason_missing"),
}


class Gateway(Protocol):
    """How an examination reaches the gateway."""

    async def send(self, setup: Setup, body: Json) -> Reply:
        """One call to that model alone, with the setup's change."""

    async def listing(self, provider: str) -> Json:
        """The result of `POST /providers/{name}/test`."""


class Finding(Struct, kw_only=True):
    """How one check went with the configuration as it was, and what would improve on that."""

    check: str
    status: Status = "unjudged"
    detail: str = "the run stopped"
    warnings: dict[str, str] = {}
    change: Change = {}  # of the model
    provider_change: Change = {}
    verified: bool = False  # the check passed with the change
    request_ids: list[str] = []


class _Calls:
    """One run of one check."""

    def __init__(self, gateway: Gateway, setup: Setup, seed: str, finding: Finding) -> None:
        self.model, self.seed = setup.model, seed
        self.warnings: dict[str, str] = {}
        self.was_retried = False
        self._gateway, self._setup, self._finding = gateway, setup, finding

    async def chat(self, said: str | list[Json], **fields: object) -> Reply:
        messages = [{"role": "user", "content": said}] if isinstance(said, str) else said
        model = self.model
        most = min(model.facts.max_output or REASONING_CAP, REASONING_CAP)
        most = min(most, model.window // 8 or 1) if model.window else most
        cap = most if "reasoning" in model.abilities else min(most, ANSWER_CAP)
        reply = await self.send({"messages": messages, "max_tokens": cap} | fields)
        if reply.finish == "length" and cap < most and (reply.reasoned or not reply.has_answer):
            # It reasons, though its features do not say so.
            reply = await self.send({"messages": messages, "max_tokens": most} | fields)
        if re.search("</?think>", reply.message.text):
            raise Fault("think_tags", "it writes think tags into its answer")
        if reply.finish == "length" and not reply.has_answer:
            raise Fault("unjudged", "it reached the output cap before it answered")
        return reply

    async def send(self, body: Json) -> Reply:
        reply = await self._gateway.send(self._setup, body | {"model": self.model.name})
        self._finding.request_ids.append(reply.request_id)
        self.warnings |= reply.warnings
        self.was_retried |= reply.was_retried
        if error := reply.error:
            # Without the model's name, which could pass for a word of the provider's.
            message = str(error["message"]).replace(f"The provider of {self.model.name}", "it")
            message = message.removeprefix("it failed: ")
            if (param := error.get("param")) and str(param) not in message:
                message += f" ({param})"
            raise Fault(reply.fault_kind, message)
        return reply


class _Result(Struct):
    detail: str
    fault: Fault | None
    warnings: dict[str, str]


class Examination:
    """One model's findings. They are kept if the gateway's `send` raises to stop the run."""

    def __init__(self, setup: Setup, gateway: Gateway) -> None:
        self.setup = setup  # with the changes that have been found
        self.findings: list[Finding] = []
        self._gateway, self._seed = gateway, secrets.token_hex(8)

    async def run(self, advance: Callable[[], None]) -> None:
        """`advance` is called once for each of the model's checks, made or not."""
        answers = True
        for check in checks_for(self.setup.model):
            if answers and check.applies(self.setup.model):
                answers = await self._check(check)
            advance()
        if answers and self.findings and self.setup.provider["keys"] > 1:
            await self._check_keys()

    async def _check(self, check: Check) -> bool:
        """Returns False if the model gives no answer at all."""
        is_first = not self.findings
        self.findings.append(finding := Finding(check=check.name))
        if declared := remedies.declaring(check, self.setup.model):
            await self._try_undeclared(check, finding, declared)
        elif fault := await self._examine(check, finding):
            unanswered = fault.is_error or fault.kind == "unjudged"
            if is_first and unanswered and not finding.verified:
                await self._diagnose_connection(check, finding, fault)
                if not finding.verified:
                    return False
        self.setup = self.setup.with_change(finding.change)
        return True

    async def _examine(self, check: Check, finding: Finding) -> Fault | None:
        """Fills in the finding, and returns the fault that the configuration has to answer for."""
        result = await self._run(check, finding, {})
        finding.detail, finding.warnings = result.detail, result.warnings
        if not (fault := result.fault):
            finding.status = "ok" if _REPAIRS.isdisjoint(result.warnings) else "repaired"
        elif fault.is_conclusive:
            finding.status = "failed"
            may_be_chance = fault.kind in ("broken", "wrong_answer")
            if may_be_chance and not (await self._run(check, finding, {})).fault:
                finding.detail += "; a second try passed"
                return None
            change, last = await self._search(check, finding, {}, result)
            finding.verified = last.fault is None
            given_up = last.fault and remedies.giving_up(check, self.setup.model, last.fault)
            finding.change = given_up or change
        return fault

    async def _try_undeclared(self, check: Check, finding: Finding, declared: Change) -> None:
        result = await self._run(check, finding, declared)
        change, result = await self._search(check, finding, declared, result)
        finding.detail = result.detail
        if result.fault:
            finding.status = "unjudged" if result.fault.kind == "unjudged" else "absent"
        else:
            finding.status, finding.warnings = "undeclared", result.warnings
            finding.change, finding.verified = change, True

    async def _search(
        self, check: Check, finding: Finding, change: Change, result: _Result
    ) -> tuple[Change, _Result]:
        """Tries remedies until the check passes. One that leads to another fault is built upon."""
        tried: list[Change] = []
        while (fault := result.fault) and fault.is_conclusive and len(tried) < MAX_TRIALS:
            model = self.setup.with_change(change).model
            options = remedies.remedies(check, model, fault)
            options += remedies.last_resorts(check, model, fault)
            remedy = next((each for each in options if change | each not in tried), None)
            if remedy is None:
                break
            tried.append(change | remedy)
            after = await self._run(check, finding, change | remedy)
            if not after.fault or _is_progress(fault, after.fault):
                change, result = change | remedy, after
        return change, result

    async def _diagnose_connection(self, check: Check, finding: Finding, fault: Fault) -> None:
        finding.status = "failed"
        listing = await self._gateway.listing(self.setup.provider["name"])
        diagnosis = diagnose(self.setup, fault, listing)
        finding.detail = f"{fault.message.rstrip('.')}. {diagnosis.cause}".strip()
        finding.provider_change = diagnosis.of_provider
        for change in diagnosis.of_model:
            result = await self._run(check, finding, change)
            change, result = await self._search(check, finding, change, result)
            if not result.fault:
                finding.change, finding.verified = change, True
                return

    async def _check_keys(self) -> None:
        """The gateway passes over a bad key in a pool, so no call would show one."""
        keys = (await self._gateway.listing(self.setup.provider["name"]))["keys"]
        bad = [f"key {n}: {key['error']}" for n, key in enumerate(keys, 1) if not key["ok"]]
        finding = Finding(check="keys", status="ok", detail=f"all {len(keys)} are accepted")
        if bad:  # since calls were answered, all can fail only where there is no list of models
            finding.status = "unjudged" if len(bad) == len(keys) else "failed"
            finding.detail = "; ".join(bad[:3])
        self.findings.append(finding)

    async def _run(self, check: Check, finding: Finding, change: Change) -> _Result:
        calls = _Calls(self._gateway, self.setup.with_change(change), self._seed, finding)
        try:
            seen = await check.run(calls)
        except Fault as fault:
            return _Result(fault.message, fault, calls.warnings)
        waited = "; a busy provider was asked twice" if calls.was_retried else ""
        return _Result(seen + waited, None, calls.warnings)


def _is_progress(before: Fault, after: Fault) -> bool:
    """Whether the provider now objects to something else. Counts and ids vary, so are ignored."""
    first, second = (re.sub(r"\S*\d\S*", "", fault.message) for fault in (before, after))
    return before.is_error and after.kind != "unjudged" and first != second
