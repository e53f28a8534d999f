"""Warnings, which tell the client and the operator of everything that the gateway changed."""

from enum import StrEnum, auto

MAX_DETAIL = 200


class WarningCode(StrEnum):
    """The public codes, in lower case. The table in `docs/api.md` is made from these."""

    PARAMETER_DROPPED = auto()
    """A field that the plan or the model does not take was left out."""
    PARAMETER_CHANGED = auto()
    """A field was set to the nearest value that the plan or the model takes."""
    OUTPUT_CAPPED = auto()
    """The output cap was lowered to fit the user's balance or the model's limits."""
    SCHEMA_IN_PROMPT = auto()
    """The model has no schema mode, so the schema was put in its prompt."""
    THINKING_DISABLED = auto()
    """Thinking was switched off, for an easy request or because the model would refuse it."""
    TEXT_REPAIRED = auto()
    """Invalid Unicode in the request was replaced."""
    FALLBACK = auto()
    """Another model answered, after a failure."""
    DOWNGRADED = auto()
    """A limit sent the request to a cheaper model, after a stream's headers had been sent."""
    EXPLORED = auto()
    """The route [tried another model](calibration.md#exploration) in place of its usual choice."""
    EMBEDDING_MODEL_UNNAMED = auto()
    """`auto` or a rule chose among embedding models whose vectors differ."""
    TOKEN_IDS_NOT_DECODED = auto()
    """A `custom` provider was sent [token ids](endpoints.md#token-ids), which its model may
    misread."""
    CACHE_HIT = auto()
    """The answer came from the [response cache](routing.md#the-response-cache)."""
    FIXED_REPLY = auto()
    """A [rule](routing.md#rules) gave the answer, and no model was called."""
    JUDGE_FAILED = auto()
    """[The judge](routing.md#the-judge) named no task, so the classifier's was used."""
    ENCODER_SKIPPED = auto()
    """The request was routed without [the encoder](classifier.md#adding-an-encoder), which was
    loading, busy or broken."""
    OCR_USED = auto()
    """Images were [read as text](routing.md#ocr)."""
    CONTEXT_NEARLY_FULL = auto()
    """The prompt [nearly fills the window](safeguards.md#context)."""
    COMPACTED = auto()
    """The conversation was [shortened](safeguards.md#compaction), on request."""
    PROMPT_TRUNCATED = auto()
    """The provider seems to have cut the prompt."""
    REASONING_RESTORED = auto()
    """[Reasoning](safeguards.md#reasoning) that the client had dropped was put back."""
    REASONING_PLACEHOLDER = auto()
    """A placeholder was sent for [reasoning](safeguards.md#reasoning) that is missing."""
    REASONING_STRIPPED = auto()
    """[Reasoning](safeguards.md#reasoning) was taken out of the history."""
    REASONING_NOT_KEPT = auto()
    """The answer's [reasoning](safeguards.md#reasoning) was not stored for the next turn."""
    THINK_TAGS_MOVED = auto()
    """Text in [think tags](safeguards.md#think-tags) was moved to the answer's reasoning."""
    TOOL_CALL_RECOVERED = auto()
    """A [tool call written as text](safeguards.md#tool-calls-written-as-text) became a real one."""
    MARKUP_STRIPPED = auto()
    """Leaked markup was removed from the answer."""
    HISTORY_CLEANED = auto()
    """The [history was fitted](dialects.md#histories) to the model, or leaked markup was removed
    from it."""
    CHECK_SKIPPED = auto()
    """Calls, JSON or markup went unchecked, for [`n` above 1](safeguards.md#switches), [a schema
    that cannot be checked](safeguards.md#arguments) or [a text that is too costly to
    search](safeguards.md#tool-calls-written-as-text)."""
    TOOL_CALL_REPAIRED = auto()
    """A call did not fit its tool, and a second try did."""
    TOOL_CALL_INVALID = auto()
    """A call does not fit its tool, and was not repaired."""
    JSON_REPAIRED = auto()
    """The answer's JSON was repaired, without another call."""
    JSON_REFORMATTED = auto()
    """The answer's JSON was rewritten by a model."""
    JSON_INVALID = auto()
    """The answer's [JSON](safeguards.md#json) is invalid, and could not be repaired."""
    LOOP_DETECTED = auto()
    """The conversation [repeats itself](safeguards.md#loops)."""
    CONTENT_DROPPED = auto()
    """Content was left out, because the [other dialect](dialects.md) or the model cannot take
    it."""
    FINISH_REASON_CHANGED = auto()
    """The provider's [reason](answers.md#finish-reasons) was unknown, or was `stop` after tool
    calls."""
    FINISH_REASON_MISSING = auto()
    """The provider completed its answer but gave no reason, so one was supplied."""
    SECRET_REDACTED = auto()
    """The provider's key was removed from the answer."""
    USAGE_ESTIMATED = auto()
    """The provider gave no final count, so the charge is an estimate."""
    PRICE_ESTIMATED = auto()
    """The model's price does not list the call's [service tier](billing.md#prices)."""
    REASONING_ESTIMATED = auto()
    """The provider gave no [count of reasoning](answers.md#counts)."""
    INPUT_UNDERESTIMATED = auto()
    """The provider counted [far more input](billing.md#unsized-prompts) than was reserved."""
    LEDGER_DELAYED = auto()
    """The database is down, and the final row is written when it is back."""
    RESPONSE_NOT_STORED = auto()
    """The response was not [stored](dialects.md#stored-responses), so later requests cannot name
    it."""
    SUMMARY_NOT_STORED = auto()
    """A [summary](safeguards.md#compaction) was not stored, so the next turn needs a new one."""
    ANSWER_NOT_CACHED = auto()
    """The answer is too large for the response cache."""
    SHARE_FULL = auto()
    """The user's oldest items were evicted from [a store](stores.md) to make room. The detail names
    it."""


class Warnings:
    """The warnings of one request or one call, in the order in which they arose."""

    __slots__ = ("_sent", "details")

    def __init__(self) -> None:
        self.details: dict[WarningCode, str] = {}
        self._sent = 0

    def add(self, code: WarningCode, detail: str = "") -> None:
        known = self.details.get(code)
        if not known:
            self.details[code] = detail[:MAX_DETAIL]
        elif f", {detail}, " not in f", {known}, ":
            self.details[code] = f"{known}, {detail}"[:MAX_DETAIL]

    def update(self, details: dict[WarningCode, str]) -> None:
        for code, detail in details.items():
            is_list = code is WarningCode.PARAMETER_DROPPED  # of names, some of which may be known
            for item in detail.split(", ") if is_list else [detail]:
                self.add(code, item)

    def take_unsent(self) -> list[WarningCode]:
        """The codes that the client has not been sent yet. The caller must send them."""
        if self._sent == len(self.details):
            return []
        codes = list(self.details)[self._sent :]
        self._sent = len(self.details)
        return codes
