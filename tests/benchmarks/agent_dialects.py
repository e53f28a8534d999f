"""How an agent writes its history and reads a stream, in each dialect."""

import json
from typing import NamedTuple

from tests.benchmarks.agent_tools import TOOLS


class Step(NamedTuple):
    """What the model said and called, and what the tool returned."""

    text: str
    id: str
    name: str
    arguments: str
    result: str = ""
    thinking: tuple[dict, ...] = ()


class Chat:
    name, route, history, keeps_reasoning = "Chat Completions", "chat", "messages", False

    def opening(self, system, task):
        return [{"role": "system", "content": system}, {"role": "user", "content": task}]

    def fields(self, system):
        tools = [{"type": "function", "function": tool} for tool in TOOLS]
        return {"tools": tools, "stream_options": {"include_usage": True}}

    def items(self, step, is_last):
        function = {"name": step.name, "arguments": step.arguments}
        call = {"id": step.id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": step.text, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": step.id, "content": step.result},
        ]

    def read(self, events):
        choices = [choice for event in events for choice in event["choices"]]
        assert "tool_calls" in [choice.get("finish_reason") for choice in choices]
        deltas = [choice["delta"] for choice in choices]
        calls = [call for delta in deltas for call in delta.get("tool_calls") or ()]
        text = "".join(delta.get("content") or "" for delta in deltas)
        arguments = "".join(call["function"].get("arguments") or "" for call in calls)
        return Step(text, calls[0]["id"], calls[0]["function"]["name"], arguments)


class Messages:
    """As Claude Code does, it moves a cache breakpoint to the end of each request."""

    name, route, history, keeps_reasoning = "Messages", "messages", "messages", False
    breakpoint = {"cache_control": {"type": "ephemeral"}}

    def opening(self, system, task):
        return [{"role": "user", "content": [{"type": "text", "text": task}]}]

    def fields(self, system):
        tools = [
            {"name": t["name"], "description": t["description"], "input_schema": t["parameters"]}
            for t in TOOLS
        ]
        blocks = [{"type": "text", "text": system} | self.breakpoint]
        return {"system": blocks, "tools": tools, "max_tokens": 8_000}

    def items(self, step, is_last):
        arguments = json.loads(step.arguments)
        call = {"type": "tool_use", "id": step.id, "name": step.name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": step.id, "content": step.result}
        blocks = [*step.thinking, {"type": "text", "text": step.text}, call]
        return [
            {"role": "assistant", "content": blocks},
            {"role": "user", "content": [result | self.breakpoint if is_last else result]},
        ]

    def read(self, events):
        assert events[-1]["type"] == "message_stop"
        blocks = [event["content_block"] for event in events if "content_block" in event]
        [call] = [block for block in blocks if block["type"] == "tool_use"]
        deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
        text = "".join(delta.get("text", "") for delta in deltas)
        arguments = "".join(delta.get("partial_json", "") for delta in deltas)
        return Step(text, call["id"], call["name"], arguments)


class NativeMessages(Messages):
    """For a provider of Messages, to which a client sends its signed thinking back."""

    name, keeps_reasoning = "Messages, untranslated", True

    def fields(self, system):
        return super().fields(system) | {"thinking": {"type": "enabled", "budget_tokens": 4_000}}

    def read(self, events):
        deltas = [event["delta"] for event in events if event["type"] == "content_block_delta"]
        block = {key: "".join(d.get(key, "") for d in deltas) for key in ("thinking", "signature")}
        return super().read(events)._replace(thinking=({"type": "thinking"} | block,))


class Responses:
    """As Codex does, it stores nothing and sends the whole history."""

    name, route, history, keeps_reasoning = "Responses", "responses", "input", False

    def opening(self, system, task):
        parts = [{"type": "input_text", "text": task}]
        return [{"type": "message", "role": "user", "content": parts}]

    def fields(self, system):
        tools = [{"type": "function", "strict": False} | tool for tool in TOOLS]
        return {"instructions": system, "tools": tools, "store": False}

    def items(self, step, is_last):
        parts = [{"type": "output_text", "text": step.text}]
        call = {"call_id": step.id, "name": step.name, "arguments": step.arguments}
        return [
            {"type": "message", "role": "assistant", "content": parts},
            {"type": "function_call"} | call,
            {"type": "function_call_output", "call_id": step.id, "output": step.result},
        ]

    def read(self, events):
        assert events[-1]["type"] == "response.completed"
        output = events[-1]["response"]["output"]
        [call] = [item for item in output if item["type"] == "function_call"]
        text = "".join(e["delta"] for e in events if e["type"] == "response.output_text.delta")
        return Step(text, call["call_id"], call["name"], call["arguments"])


DIALECTS = {
    "chat": Chat(),
    "messages": Messages(),
    "responses": Responses(),
    "native": NativeMessages(),
}
