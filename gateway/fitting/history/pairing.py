"""Gives each tool call one result, straight after its turn, as every provider requires."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby

from gateway.core.conversation import Call, Message, Part, Prompt, Result, Text
from gateway.core.segments import by_segment
from gateway.core.warnings import WarningCode, Warnings
from gateway.dialects.base import Target
from gateway.dialects.breakpoints import style_of
from gateway.fitting.history.items import items_as_text
from gateway.fitting.history.notes import NO_RESULT, joined, with_messages, with_parts


def pair_calls(prompt: Prompt, target: Target) -> Prompt:
    if not count_unpaired(prompt.messages) or prompt.body.get("functions"):
        return prompt
    exchanges = list(_exchanges(prompt.messages))
    # Messages joins turns of one role itself, but calls can be split only from a joined turn.
    if prompt.dialect == target.model.dialect == "messages" and target.model.quirks.parallel_calls:
        as_read = [m for turns, rest in exchanges for m in (turns and [joined(turns)]) + rest]
        if not count_unpaired(as_read):
            return prompt
    messages: list[Message] = []
    for turns, replies in exchanges:
        messages += _paired(turns, replies, target.warnings)
    return with_messages(prompt, messages)


def order_results(prompt: Prompt, target: Target) -> Prompt:
    """Clients give results as they finish. A chat template has no ids, and pairs them by order.

    Where breakpoints are taken they stay as they are, since the last may have the client's.
    """
    if target.model.dialect != "chat" or style_of(target.model, prompt):
        return prompt
    if _are_in_order(prompt.messages):
        return prompt
    messages: list[Message] = []
    for are_results, run in groupby(prompt.messages, lambda turn: turn.role == "tool"):
        turns = list(run)
        messages += _in_order(turns, messages[-1].calls) if are_results and messages else turns
    return with_messages(prompt, messages)


def _in_order(replies: list[Message], calls: list[Call]) -> list[Message]:
    place_of = {call.id: at for at, call in enumerate(calls)}
    if len(place_of) < len(calls):
        return replies  # an id is repeated, so the order is all that pairs them
    given = [(reply, part) for reply in replies for part in reply.parts]
    places = [place_of.get(p.call_id, 0) if type(p) is Result else len(calls) for _, p in given]
    if places == sorted(places):
        return replies
    ordered = (given[at] for at in sorted(range(len(given)), key=places.__getitem__))
    return [with_parts(reply, [part]) for reply, part in ordered]


def split_parallel_calls(prompt: Prompt, target: Target) -> Prompt:
    """For a template that takes one call in a turn: each is followed by its own result."""
    if target.model.quirks.parallel_calls or prompt.body.get("functions"):
        return prompt
    messages: list[Message] = []
    turns = iter(prompt.messages)
    for turn in turns:
        if len(calls := turn.calls) < 2:
            messages.append(turn)
            continue
        target.warnings.add(WarningCode.HISTORY_CLEANED, "parallel calls became one in a turn")
        results: list[Result] = []
        while len(results) < len(calls):  # they have been paired
            results += (part for part in next(turns).parts if type(part) is Result)
        by_id: defaultdict[str, list[Result]] = defaultdict(list)
        for result in reversed(results):
            by_id[result.call_id].append(result)
        said = [part for part in turn.parts if type(part) is not Call]
        for call in calls:
            messages += Message("assistant", [*said, call]), Message("tool", [by_id[call.id].pop()])
            said = []
    return with_messages(prompt, messages)


def count_unpaired(messages: list[Message]) -> int:
    """The calls with no result straight after their turn, and the results with no such call."""
    return 0 if _are_in_order(messages) else _count_in_any_order(messages)


@by_segment(all)
def _are_in_order(messages: list[Message]) -> bool:
    """Whether each call has its result, in the calls' order. Only a yes is certain."""
    waiting: list[str] = []  # last first, so that results in the calls' order cost nothing
    for message in messages:
        if message.role == "tool":
            for part in message.parts:
                if type(part) is not Result:
                    continue
                if not waiting or waiting.pop() != part.call_id:
                    return False
        elif waiting:
            return False
        else:
            waiting = [part.id for part in reversed(message.parts) if type(part) is Call]
    return not waiting


def _count_in_any_order(messages: list[Message]) -> int:
    balance: Counter[tuple[int, str]] = Counter()
    turn = -1
    for at, message in enumerate(messages):
        turn = turn if message.role == "tool" else at
        for part in message.parts:
            if type(part) is Call:
                balance[turn, part.id] += 1
            elif type(part) is Result:
                balance[turn, part.call_id] -= 1
    return sum(map(abs, balance.values()))


def result_as_text(result: Result, warnings: Warnings) -> list[Part]:
    label = Text("[Tool failed]" if result.failed else "[Tool result]")
    return [label, *items_as_text(result.parts, warnings)]


def _exchanges(messages: list[Message]) -> Iterator[tuple[list[Message], list[Message]]]:
    """Each run of the assistant's turns, with all that follows it until the next."""
    turns: list[Message] = []
    replies: list[Message] = []
    for message in messages:
        if message.role == "assistant" and replies:
            yield turns, replies
            turns, replies = [], []
        (turns if message.role == "assistant" else replies).append(message)
    yield turns, replies


def _paired(turns: list[Message], replies: list[Message], warnings: Warnings) -> Iterator[Message]:
    given = {part.call_id for reply in replies for part in reply.parts if type(part) is Result}
    # Some clients write each of several parallel calls as a turn of its own.
    answered = (at for at, turn in enumerate(turns) if any(c.id in given for c in turn.calls))
    first = next(answered, len(turns))
    for turn in turns[:first]:
        yield turn
        yield from _interrupted([call.id for call in turn.calls], warnings)
    waiting: Counter[str] = Counter()
    if turns[first:]:
        yield (turn := joined(turns[first:]))
        waiting.update(call.id for call in turn.calls)

    rest: list[Message] = []
    for reply in replies:
        if reply.role != "tool":
            rest.append(reply)
            continue
        results: list[Part] = []
        for result in (part for part in reply.parts if type(part) is Result):
            if waiting[result.call_id]:
                waiting[result.call_id] -= 1
                results.append(result)
            else:
                warnings.add(WarningCode.HISTORY_CLEANED, "a result with no call became text")
                rest.append(Message("user", result_as_text(result, warnings)))
        if results:
            yield with_parts(reply, results)
    yield from _interrupted(list(waiting.elements()), warnings)
    yield from rest


def _interrupted(call_ids: list[str], warnings: Warnings) -> Iterator[Message]:
    for call_id in call_ids:
        warnings.add(WarningCode.HISTORY_CLEANED, "a call with no result was marked as interrupted")
        yield Message("tool", [Result(call_id, [Text(NO_RESULT)])])
