"""Shows that ten times the input costs each of our parsers about ten times the CPU.

    python -m tests.benchmarks.parsers [WORD]

Each case repeats, nests or leaves open what its parser looks for. Budgets are lifted, so that they
cannot hide a superlinear scan. A time is the least of several runs, with the garbage collector off.
"""

import asyncio
import gc
import json
import sys
import time
from functools import partial
from types import SimpleNamespace

from gateway.calls.output import OutputQueue
from gateway.config.problems import suggest
from gateway.core import json_size
from gateway.core.answer import Finish, Frame
from gateway.core.conversation import Call, Foreign, JsonFormat, Message, Prompt, Result, Text
from gateway.core.operations import IMAGE_GENERATION
from gateway.core.usage import Bill, Usage
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects import DIALECTS
from gateway.dialects.base import Reply
from gateway.dialects.body import parse_body
from gateway.dialects.messages.history import render_history
from gateway.dialects.sse import EventSplitter
from gateway.pipeline.steps.old_pictures import without_pictures
from gateway.routing.classification import classify
from gateway.routing.classifier import Classifier
from gateway.safeguards import json_answer
from gateway.safeguards.budget import Budget
from gateway.safeguards.compaction import compact
from gateway.safeguards.loops import find_loop
from gateway.safeguards.markup.history import clean_history
from gateway.safeguards.markup.quotes import QuoteTracker
from gateway.safeguards.markup.scanner import MarkupScanner
from gateway.safeguards.think import ThinkTagFilter
from tests.safeguards.markup_samples import FORMATS

RUNS = 5
SIZES = (900, 9_000)  # repeats; the larger is near the limit of 10,000 messages or blocks
MAX_RATIO = 20  # a quadratic scan gives up to 100

CLASSIFIER = Classifier.load()
MARKUP = {
    "openers": ("", "<tool_call>"),
    "brackets": ("", "<<<<<<<<"),
    "nested blocks": ("", '<tool_call>{"name": '),
    "damaged blocks": ("", '<tool_call>{"</tool_call>'),
    "whole calls": ("", FORMATS["deepseek-3.1"]),
    "open parameters": ("<function=f>", "<parameter=a></parameter>  x"),
    "fences": ("<｜tool▁call▁begin｜>function<｜tool▁sep｜>f", "```     "),
    "mixed families": ("", '<tool_call>{"a<function=f><parameter=a></function>'),
}


def unlimited():
    return Budget(10**15)


def prompt(messages=(), dialect="chat", **fields):
    return Prompt(dialect=dialect, body={}, model="m", messages=list(messages), **fields)


def turn(text, role="assistant"):
    return Message(role, [Text(text)])


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def fed(make, pieces):
    def work():
        parser = make()
        for piece in pieces:
            parser.feed(piece)
        return parser

    return work


def markup(head, unit, piece, n):
    text = head + unit * n + "</function><｜tool▁call▁end｜>"
    work = fed(lambda: MarkupScanner(budget=unlimited()), cut(text, piece))
    return lambda: work().end()


def quotes(unit, n):
    work = fed(lambda: QuoteTracker(unlimited(), json=True), [unit * n])
    return lambda: work().inside


def think(head, unit, piece, n):
    def make():
        return ThinkTagFilter(prompt(), unlimited(), buffered=True, wait_for_closer=True)

    return fed(make, cut(head + unit * n, piece))


def repair(head, unit, n):
    """Past the size that the repair library is given, so that only our own scan is timed."""
    return partial(json_answer.repair, head + unit * (40_000 // len(unit) * n // 900), JsonFormat())


def events(unit, piece, n):
    return fed(EventSplitter, cut(unit * n, piece))


def body(unit, n):
    return partial(parse_body, b'{"a": [' + unit * n + b"0]}", Warnings())


def loop(n):
    def step(gap):
        results = [Result("c", [Text(f"[1,{gap}2]")]) for _ in range(n)]
        return [Message("assistant", [Call("c", "f", "{}")]), Message("tool", results)]

    return partial(find_loop, [*step(""), *step(" "), *step("  ")])


def compaction(n):
    async def lookup(keys):
        return {}

    async def summarise(messages, cap):
        return "Notes."

    async def run(function, *args):
        return function(*args)

    messages = [turn("word " * 10 * n, "system"), *(turn("Hi", "user") for _ in range(n))]
    options = {"scope": "", "lookup": lookup, "summarise": summarise, "run": run}
    return lambda: asyncio.run(compact(messages, target=9 * n, summariser_window=10**6, **options))


def parse(dialect, field, item, n):
    written = {"model": "m", "max_tokens": 1, field: [item] * n}
    return partial(DIALECTS[dialect].inbound.parse, written)


def joined_turns(n):
    turns = [Message("user", [Text("Hi")] * 5)] * n
    return partial(render_history, prompt(turns), SimpleNamespace(model=None, warnings=Warnings()))


def read(dialect, opening, event, n):
    def work():
        reader = DIALECTS[dialect].outbound.reader(prompt(), Warnings())
        for each in (*opening, *[event] * n):
            reader.read(json.loads(each))

    return work


def write(dialect, event_at, n):
    def work():
        reply = Reply(prompt(dialect=dialect), "req_1", "m", True, Warnings())
        DIALECTS[dialect].inbound.writer(reply).finish(buffered, Bill(Usage(), 0))

    buffered = [*map(event_at, range(n)), Finish("stop")]
    return work


def queue(n):
    def work():
        output = OutputQueue(prompt(operation=IMAGE_GENERATION), None, None)
        for _ in range(n):
            output.add(frame)

    frame = Frame({}, [Text("x" * 1_000)])
    return work


def warnings(n):
    def work():
        found = Warnings()
        for at in range(n):
            found.add(WarningCode.PARAMETER_DROPPED, str(at))

    return work


def text_or_call(at):
    return Call(f"c{at}", "f", "{}", at) if at % 10 == 0 else Text("word " * 100)


THINKING = '{"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}}'
SIGNATURE = json.dumps(
    {"type": "content_block_delta", "index": 0}
    | {"delta": {"type": "signature_delta", "signature": "s" * 500}}
)
CALL_PIECE = '{"choices": [{"delta": {"tool_calls": [{"function": {"arguments": "{"}}]}}]}'
TEXT_DELTA = '{"type": "response.output_text.delta", "delta": "word"}'
RESULT = {"type": "function_call_output", "call_id": "c", "output": ""}
USER = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}

# Each takes a number of repeats, and returns the work to time.
CASES = {
    **{f"markup: {name}": partial(markup, *case, 10**9) for name, case in MARKUP.items()},
    **{f"markup: {name}, streamed": partial(markup, *case, 16) for name, case in MARKUP.items()},
    "markup: history": lambda n: lambda: clean_history([turn("<tool_call>")] * n, unlimited()),
    "quotes: strings": partial(quotes, '"\\"`'),
    "quotes: fences": partial(quotes, "```\n~~~\n"),
    "think: quoted closers": partial(think, "<think>", ' "</think>', 10**9),
    "think: mentioned closers": partial(think, "So ", "a </think>", 10**9),
    "think: partial closers, streamed": partial(think, "So ", "</thin", 5),
    "JSON repair: open brackets": partial(repair, "x", '[{"a":'),
    "JSON repair: false starts": partial(repair, "x", "{  a  "),
    "JSON repair: open fence": partial(repair, "```", "a"),
    "JSON repair: open comments": partial(repair, '{"a": ', "/* "),
    "JSON repair: holes": partial(repair, '{"a"', ":      "),
    "JSON size: escapes": lambda n: partial(
        json_size.excess, [b'"\\\\\\""' * 20 * n], json_size.REQUEST
    ),
    "body: nested arrays": partial(body, b"[[[[[[[[0]]]]]]]],"),
    "body: half surrogates": partial(body, b'"\\ud83e\\ud83e",'),
    "SSE: one open line": partial(events, b"data: x", 16),
    "SSE: one open event": partial(events, b"data: x\r", 16),
    "SSE: many events": partial(events, b"data: {}\n\n", 10**9),
    "pictures: unclosed": lambda n: partial(
        without_pictures, [turn("![](data:image/a;base64," + "A" * 99)] * n
    ),
    "loops: pooled results": loop,
    "compaction: short turns": compaction,
    "classifier: verbs": lambda n: partial(classify, [turn("kill 1, " * n, "user")], CLASSIFIER),
    "suggestion: long name": lambda n: partial(suggest, "ab" * n, ["ba" * 60] * 30),
    "warnings: details": warnings,
    "parser: chat": partial(parse, "chat", "messages", USER),
    "parser: Messages": partial(parse, "messages", "messages", USER),
    "parser: Responses": partial(parse, "responses", "input", RESULT),
    "renderer: joined turns": joined_turns,
    "reader: chat call pieces": partial(read, "chat", [], CALL_PIECE),
    "reader: Messages signature": partial(read, "messages", [THINKING], SIGNATURE),
    "reader: Responses deltas": partial(read, "responses", [], TEXT_DELTA),
    "output queue: long stream": queue,
    "writer: chat buffered text": partial(write, "chat", text_or_call),
    "writer: Messages buffered calls": partial(write, "messages", text_or_call),
    "writer: Responses items": partial(
        write, "responses", lambda at: Foreign("x", {"type": "x", "id": f"i{at}"})
    ),
}


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def main(word=""):
    gc.disable()
    worst = 0.0
    print("| Case | Small, ms | Ten times, ms | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        if word in name:
            works = [case(size) for size in SIZES]
            small, large = map(
                min, zip(*([*map(cpu_seconds, works)] for _ in range(RUNS)), strict=True)
            )
            worst = max(worst, large / small)
            print(f"| {name} | {small * 1e3:.2f} | {large * 1e3:.2f} | {large / small:.1f} |")
            gc.collect()
    print(f"\nThe worst ratio is {worst:.1f}.")
    return int(worst > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
