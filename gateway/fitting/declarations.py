"""The pass that fits what a request declares, its tools and its format, and what that adds."""

from contextlib import suppress

from msgspec import structs

from catalog.schema import DialectName
from gateway.config.models import Model
from gateway.core.conversation import Prompt, Tool
from gateway.core.parsed_size import size_of
from gateway.core.segments import Segmented
from gateway.core.warnings import Warnings
from gateway.dialects.base import Target
from gateway.fitting.formats import INSTRUCTION_TOKENS, fit_all_schemas, fit_format
from gateway.fitting.schemas import NeedsThread
from gateway.fitting.tool_calls import fit_calls
from gateway.fitting.tools import fit_tools, rename_parameters, rename_tools
from gateway.tokens.estimate import overhead_tokens


def fit_declarations(prompt: Prompt, target: Target) -> Prompt:
    model, warnings = target.model, target.warnings
    prompt = fit_calls(prompt, target)
    if not (prompt.tools or prompt.format):
        return prompt
    return fit_format(_fit_tools_and_schemas(prompt, model, warnings), model, warnings)


def added_tokens(prompt: Prompt, model: Model, quickly: bool = False) -> int:
    """What fitting adds to the input, as when it inlines a schema's references.

    It leaves the fitted schemas in their cache, for rendering. `quickly`: may raise NeedsThread.
    """
    fitted = _fit_tools_and_schemas(prompt, model, Warnings(), quickly)
    grown = 0 if fitted is prompt else overhead_tokens(fitted) - overhead_tokens(prompt)
    return max(grown, 0) + (INSTRUCTION_TOKENS if prompt.format else 0)


def _fit_tools_and_schemas(
    prompt: Prompt, model: Model, warnings: Warnings, quickly: bool = False
) -> Prompt:
    is_alone = not (prompt.format or prompt.tool_choice.names)
    if is_alone and type(prompt.tools) is Segmented and prompt.tools:
        with suppress(NeedsThread):  # then they are fitted below, and remembered the next time
            return _with_remembered_tools(prompt, prompt.tools, model, warnings)
    return _fit_afresh(prompt, model, warnings, quickly)


def _with_remembered_tools(
    prompt: Prompt, tools: Segmented[Tool], model: Model, warnings: Warnings
) -> Prompt:
    [declared] = tools.segments
    fitted = declared.rewrite(_fit_alone, warnings, model, prompt.dialect)
    if fitted is declared:
        return prompt
    if not fitted.own_bytes:
        fitted.own_bytes = size_of([tool.schema for tool in fitted.items if tool.edited])
    return structs.replace(prompt, tools=Segmented([fitted]))


def _fit_alone(
    tools: list[Tool], warnings: Warnings, model: Model, dialect: DialectName
) -> list[Tool]:
    prompt = Prompt(dialect=dialect, body={}, model=model.name, messages=[], tools=tools)
    return _fit_afresh(prompt, model, warnings, quickly=True).tools


def _fit_afresh(prompt: Prompt, model: Model, warnings: Warnings, quickly: bool) -> Prompt:
    for each in (rename_parameters, rename_tools, fit_tools):
        prompt = each(prompt, model, warnings)
    return fit_all_schemas(prompt, model, warnings, quickly)
