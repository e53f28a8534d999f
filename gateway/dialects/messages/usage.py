"""Messages usage, whose input figure leaves out what was cached."""

from gateway.core.conversation import Json
from gateway.core.money import NANO
from gateway.core.usage import Bill, Usage, count
from gateway.dialects.fields import given


def read_usage(reported: Json) -> Usage | None:
    usage = _counts(reported)
    for step in given(reported, "iterations", list):
        if step.get("type") != "message":  # compaction and advisers are outside the top figures
            usage += _counts(step)
    usage.searches = count(given(reported, "server_tool_use", dict).get("web_search_requests"))
    usage.service_tier = given(reported, "service_tier", str) or None
    usage.estimated = not usage.all_input
    return usage if usage.all_input or usage.all_output else None


def _counts(reported: Json) -> Usage:
    written = count(reported.get("cache_creation_input_tokens"))
    for_an_hour = count(given(reported, "cache_creation", dict).get("ephemeral_1h_input_tokens"))
    output = count(reported.get("output_tokens"))
    thinking = count(given(reported, "output_tokens_details", dict).get("thinking_tokens"))
    return Usage(
        input=count(reported.get("input_tokens")),
        cached_input=count(reported.get("cache_read_input_tokens")),
        cache_write=max(written - for_an_hour, 0),
        cache_write_1h=min(for_an_hour, written),
        output=max(output - thinking, 0),
        reasoning=min(thinking, output),
    )


def write_usage(bill: Bill, reported: Json) -> Json:
    usage = bill.usage
    totals = {"total_tokens": usage.all_input + usage.all_output, "cost": bill.cost / NANO}
    if reported.get("iterations"):
        return reported | totals  # clients add the iterations up themselves
    counts: Json = {
        "input_tokens": usage.input + usage.audio_input,
        "cache_creation_input_tokens": usage.all_written,
        "cache_read_input_tokens": usage.cached_input,
        "output_tokens": usage.all_output,
    }
    if usage.reasoning:
        details = given(reported, "output_tokens_details", dict)
        counts["output_tokens_details"] = details | {"thinking_tokens": usage.reasoning}
    return reported | counts | totals
