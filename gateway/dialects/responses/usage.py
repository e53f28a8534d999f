"""Responses usage, which is chat's under other names."""

from gateway.core.conversation import Json
from gateway.core.usage import Bill, Usage, count
from gateway.dialects.chat import usage as chat
from gateway.dialects.fields import given

_AS_CHAT = {
    "input_tokens": "prompt_tokens",
    "output_tokens": "completion_tokens",
    "input_tokens_details": "prompt_tokens_details",
    "output_tokens_details": "completion_tokens_details",
}
_FROM_CHAT = {theirs: ours for ours, theirs in _AS_CHAT.items()}


def read_usage(response: Json) -> Usage | None:
    if usage := chat.read_usage(_renamed(given(response, "usage", dict), _AS_CHAT)):
        usage.service_tier = given(response, "service_tier", str) or None
        stated = given(given(response, "tool_usage", dict), "web_search", dict).get("num_requests")
        usage.searches = count(stated) or sum(map(_is_search, given(response, "output", list)))
    return usage


def write_usage(bill: Bill, reported: Json) -> Json:
    written = _renamed(chat.write_usage(bill, _renamed(reported, _AS_CHAT)), _FROM_CHAT)
    written["input_tokens_details"].setdefault("cache_write_tokens", 0)
    return written


def _is_search(item: Json) -> bool:
    """Opening a page is a call too, but is not charged as one."""
    is_call = item.get("type") == "web_search_call"
    return is_call and given(item, "action", dict).get("type") in ("search", None)


def _renamed(usage: Json, names: dict[str, str]) -> Json:
    return {names.get(name, name): value for name, value in usage.items()}
