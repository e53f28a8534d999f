"""One conversation through each dialect's official SDK, behind one small interface."""

import json
from dataclasses import dataclass

from tests.harness.gateway import sse_events

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PICTURE = f"data:image/png;base64,{PIXEL}"
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {
    "chat": {"type": "function", "function": {"name": "weather", "parameters": CITY}},
    "responses": {"type": "function", "name": "weather", "parameters": CITY, "strict": False},
    "messages": {"name": "weather", "input_schema": CITY},
}


@dataclass
class Heard:
    text: str
    reasoning: str
    calls: list  # of (id, name, arguments)
    cut_off: bool
    usage: object


def anthropic_of(user):
    import anthropic  # takes seconds, which only the workers that use it should spend

    http = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
    url = user.gateway.url
    return anthropic.Anthropic(base_url=url, api_key=user.key, max_retries=0, http_client=http)


def respond(user, said="Hello!", model="responses", **more):
    return user.request("POST", "/v1/responses", {"model": model, "input": said} | more)


def message(user, said="Hello!", model="messages", headers=None, **more):
    return user.chat(said, model, headers, "/v1/messages", **{"max_tokens": 4000} | more)


def final_response(reply):
    """The response object of a reply, streamed or whole."""
    assert reply.status_code == 200, reply.text
    return events[-1]["response"] if (events := sse_events(reply)) else reply.json()


def final_message(reply):
    """The message of a reply, added up as a client would if it was streamed."""
    assert reply.status_code == 200, reply.text
    return added_up(events) if (events := sse_events(reply)) else reply.json()


def added_up(events):
    whole, inputs = events[0]["message"] | {"content": []}, {}
    for event in events:
        if event["type"] == "content_block_start":
            assert event["index"] == len(whole["content"])
            whole["content"].append(dict(event["content_block"]))
        elif event["type"] == "content_block_delta":
            block = whole["content"][event["index"]]
            for name, value in event["delta"].items():
                if name == "partial_json":
                    inputs[event["index"]] = inputs.get(event["index"], "") + value
                elif name == "citation":
                    block["citations"] = [*(block.get("citations") or ()), value]
                elif name != "type" and value:
                    block[name] = (block.get(name) or "") + value
        elif event["type"] == "message_delta":
            whole |= event["delta"] | {"usage": whole["usage"] | event["usage"]}
    for index, text in inputs.items():
        whole["content"][index]["input"] = json.loads(text or "{}")
    return whole


class Caller:
    """Asks about a picture, with one tool and thinking on."""

    def __init__(self, user, model, stream):
        self.user, self.model, self.stream = user, model, stream
        self.history = [{"role": "user", "content": self.question}]


class ChatCaller(Caller):
    question = (
        {"type": "text", "text": "Weather here?"},
        {"type": "image_url", "image_url": {"url": PICTURE}},
    )

    def ask(self):
        api = self.user.openai.chat.completions
        request = {"model": self.model, "messages": self.history, "tools": [WEATHER["chat"]]}
        request["reasoning_effort"] = "low"
        if self.stream:
            with api.stream(**request, stream_options={"include_usage": True}) as stream:
                list(stream)
                completion = stream.current_completion_snapshot
        else:
            completion = api.create(**request)
        [choice] = completion.choices
        said, calls = choice.message, choice.message.tool_calls or []
        # As most frameworks do, it drops the reasoning.
        self.history.append(said.model_dump(include={"role", "content", "tool_calls"}))
        made = [
            (call.id, call.function.name, json.loads(call.function.arguments)) for call in calls
        ]
        thought = getattr(said, "reasoning_content", "")
        return Heard(
            said.content, thought, made, choice.finish_reason == "length", completion.usage
        )

    def give(self, call_id, result):
        self.history.append({"role": "tool", "tool_call_id": call_id, "content": result})


class ResponsesCaller(Caller):
    question = (
        {"type": "input_text", "text": "Weather here?"},
        {"type": "input_image", "image_url": PICTURE, "detail": "auto"},
    )

    def ask(self):
        api = self.user.openai.responses
        request = {"model": self.model, "input": self.history, "tools": [WEATHER["responses"]]}
        request |= {"reasoning": {"effort": "low"}, "store": False}
        if self.stream:
            with api.stream(**request) as stream:
                response = list(stream)[-1].response
        else:
            response = api.create(**request)
        items = response.output
        self.history += [item.model_dump(exclude_none=True) for item in items]
        calls = [item for item in items if item.type == "function_call"]
        made = [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]
        thought = "".join(part.text for item in items for part in getattr(item, "summary", ()))
        cut_off = response.status == "incomplete"
        return Heard(response.output_text, thought, made, cut_off, response.usage)

    def give(self, call_id, result):
        self.history.append({"type": "function_call_output", "call_id": call_id, "output": result})


class MessagesCaller(Caller):
    question = (
        {"type": "text", "text": "Weather here?"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}},
    )

    def ask(self):
        api = anthropic_of(self.user).messages
        request = {"model": self.model, "messages": self.history, "tools": [WEATHER["messages"]]}
        request |= {"max_tokens": 4000, "thinking": {"type": "enabled", "budget_tokens": 1024}}
        if self.stream:
            with api.stream(**request) as stream:
                reply = stream.get_final_message()
        else:
            reply = api.create(**request)
        blocks = reply.content
        self.history.append({"role": "assistant", "content": blocks})
        text, thought = (
            "".join(getattr(b, name, "") for b in blocks) for name in ("text", "thinking")
        )
        made = [(block.id, block.name, block.input) for block in blocks if block.type == "tool_use"]
        return Heard(text, thought, made, reply.stop_reason == "max_tokens", reply.usage)

    def give(self, call_id, result):
        block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        self.history.append({"role": "user", "content": [block]})


CALLERS = {"chat": ChatCaller, "responses": ResponsesCaller, "messages": MessagesCaller}
