"""What a prompt requires of a model, and whether a principal may use that model."""

import sys

from msgspec import Struct

from catalog.schema import TIERS
from gateway.config.models import Model
from gateway.config.plans import Plan
from gateway.core.conversation import Prompt
from gateway.routing.attachments import Needs, is_doubtful, needs_by_turn, why_unmet
from gateway.routing.tool_types import lacks_tool
from gateway.tokens.estimate import prompt_tokens, uncertain_tokens

TYPICAL_OUTPUT = 1_024
SMALL_PROMPT = 500  # tokens; it fits every window, so its guessed share is not worked out

# Our count is an estimate, so only a prompt this far past a window is refused.
_OVER_BY_ESTIMATE = 1.15
_OVER_BY_COUNT = 1.02  # even a tokenizer does not know the provider's template


class Requirements(Struct, frozen=True):
    """A prompt, with its size and the abilities that it needs."""

    prompt: Prompt
    tokens: int = 0
    abilities: frozenset[str] = frozenset()  # features: tools and JSON
    typical_output: int = 0
    uncertain: int = 0  # the tokens that a provider may not count: media, and old reasoning
    exact: bool = False  # the count is a tokenizer's
    latest: Needs = {}  # of the latest turn, which a model must meet
    earlier: Needs = {}  # a model that meets these too is preferred

    def has(self, kind: str) -> bool:
        return any(need.kind == kind for need in (*self.latest, *self.earlier))

    def likely_cost(self, now: float, model: Model) -> int:
        each = model.price_schedule.rate_card(now).prices(self.tokens)
        images = self.prompt.n * each.image if self.prompt.operation.unit == "image" else 0
        output = min(self.typical_output, longest_answer(model) * self.prompt.n)
        cost = self.tokens * each.input + output * each.output + images
        if units := self.prompt.units:
            cost += each.of_units(units.seconds, units.characters, units.searches)
        return cost

    def is_tight(self, model: Model) -> bool:
        """Whether the model's window leaves little or no room for the answer."""
        window = model.window
        if window is None or not self.prompt.operation.conversational:
            return False
        return self.tokens + min(self.typical_output, window // 10) > window


def longest_answer(model: Model) -> int:
    """In tokens, thinking included."""
    return model.facts.max_output or sys.maxsize


def requirements_of(prompt: Prompt) -> Requirements:
    latest, earlier = needs_by_turn(prompt.messages)
    abilities = set()
    if prompt.tools or prompt.in_tool_loop:
        abilities.add("tools")
    if prompt.format:
        abilities.add("json")
    tokens, output = prompt_tokens(prompt) + prompt.token_ids, 0
    if prompt.operation.cappable or prompt.operation.output_tokens:
        output = min(prompt.max_output or TYPICAL_OUTPUT, TYPICAL_OUTPUT) * prompt.n
    uncertain = uncertain_tokens(prompt) if tokens > SMALL_PROMPT else 0
    return Requirements(
        prompt, tokens, frozenset(abilities), output, uncertain, False, latest, earlier
    )


def as_called(model: Model, prompt: Prompt) -> Model:
    """On Chat Completions, if it has that API too and the prompt cannot be translated."""
    needs_chat = prompt.untranslatable and prompt.dialect == "chat"
    return model.on_chat if needs_chat and model.has_chat_too else model


def why_incapable(model: Model, required: Requirements) -> str | None:
    prompt, outputs = required.prompt, model.facts.output
    if prompt.untranslatable:
        model = as_called(model, prompt)
    conversational = prompt.operation.conversational
    if prompt.output not in outputs or (conversational and "text" not in outputs):
        return f"gives no {'text' if prompt.output in outputs else prompt.output} output"
    if not required.abilities <= model.abilities:
        return f"lacks {' and '.join(sorted(required.abilities - model.abilities))} support"
    for need, field in required.latest.items():
        if why := why_unmet(need, model, prompt.dialect, field):
            return why
    if not conversational:
        return _why_unfit_for_operation(model, prompt)
    if model.quirks.completions_only:
        return "takes only /v1/completions"
    if prompt.untranslatable and model.dialect != prompt.dialect:
        return f"cannot be sent `{prompt.untranslatable[0]}`"
    if prompt.tool_choice.mode == "required" and _lacks_forced_tool(model, prompt):
        return "lacks the hosted tool that `tool_choice` forces"
    if prompt.n > 1 and not model.quirks.many_choices:
        return "takes no `n` above 1"
    return None


def _lacks_forced_tool(model: Model, prompt: Prompt) -> bool:
    if model.quirks.tool_types is None or model.dialect != prompt.dialect:
        return False
    forced = set(prompt.tool_choice.names)
    tools = [tool for tool in prompt.tools if not forced or tool.name in forced]
    return bool(tools) and all(not tool.is_own and lacks_tool(model, tool.name) for tool in tools)


def _why_unfit_for_operation(model: Model, prompt: Prompt) -> str | None:
    if prompt.output == "text" and model.dialect != "chat":
        return "has no /v1/completions"
    if prompt.operation.timestamps and model.quirks.transcripts == "plain":
        return "gives no timestamps"
    return None


def why_lossy(model: Model, required: Requirements) -> str | None:
    """Why it would not get all the tools, or get text in place of an earlier attachment."""
    most = model.quirks.max_tools if model.dialect == "chat" else None
    if most and len(required.prompt.tools) > most:
        return f"takes only {most} tools"
    for need in required.earlier:
        if why_unmet(need, model, required.prompt.dialect) or is_doubtful(need, model):
            return f"cannot be sent an earlier {need.kind}"
    return None


def why_too_small(model: Model, required: Requirements) -> str | None:
    window, tokens = model.window, required.tokens
    if window is None or tokens <= window or not required.prompt.operation.conversational:
        return None
    # A borderline prompt is left to the provider, unless it would cut the prompt silently.
    exact = required.exact and model.quirks.tokenizer and not required.uncertain
    margin = _OVER_BY_COUNT if exact else _OVER_BY_ESTIMATE
    if model.quirks.truncates_prompts or tokens - required.uncertain > window * margin:
        holds = (
            "is assumed, until it has been loaded, to hold" if model.is_window_assumed else "holds"
        )
        return f"{holds} {window} tokens, and the prompt has about {tokens}"
    return None


class Access(Struct, frozen=True):
    """Which models a principal may use."""

    plan: Plan
    key_models: list[str] | None  # of models and routes; None is all
    own_models: dict[str, Model]

    def why_forbidden(self, model: Model, route: str | None) -> str | None:
        if model.rank > self.plan.max_rank and not model.provider.owner:
            return f"is above the plan's highest tier, {TIERS[self.plan.max_rank]}"
        listed = None if model.provider.owner else self.plan.spec.models
        if listed is not None and model.name not in listed and route not in listed:
            return "is not on the plan's list"
        listed = self.key_models
        if listed is not None and model.name not in listed and route not in listed:
            return "is not on this key's list"
        return None
