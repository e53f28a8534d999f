"""What a conversation asks for: its task, its need, its difficulty, and any escalation reason.

The latest user turn decides, unless it only continues an earlier one or the system prompt
has set the task. Tool results are material, never requests. The work is bounded: a few texts are
classified, whatever the number and size of the messages.
"""

import weakref
from collections.abc import Callable, Iterator
from operator import attrgetter
from sys import getsizeof

from msgspec import Struct

from gateway.core.conversation import Call, Message, Text, roles_of
from gateway.core.segments import lasting_segment
from gateway.core.tasks import HEAVY_TASKS, Task
from gateway.routing.classifier import Classifier, Prediction, background, signs
from gateway.routing.classifier.features import Features
from gateway.routing.classifier.need import MATERIAL_TASKS, UNKNOWN
from gateway.routing.classifier.need import MIDDLING_NEED as MIDDLING_NEED
from gateway.routing.classifier.need import STRONG_NEED as STRONG_NEED

# Low, because a hard prompt on a light model gets a wrong answer; the reverse only costs money.
MAX_HEAVY_PROBABILITY = 0.2

_CONFIDENT = 0.85
_LIKELY = 0.6  # the confidence at which a system prompt counts as naming a task
_MAX_MESSAGES = 1000  # messages searched for user turns, from the end
_OPENING = 8  # messages searched for the system prompt and the first request, from the start
_MAX_TURNS = 32  # user turns looked at
_MAX_CLASSIFIED_TURNS = 4  # and classified
_END_PARTS = 4
_END_CHARS = signs.DESTRUCTIVE_SEARCH_CHARS
_SHORT_TURN_TOKENS = 9  # tokens in a turn too short to stand alone
_FOLLOW_UP_CHARS = 300
_DISTINCT_TASKS: frozenset[Task] = frozenset({"translate", "summarize", "image_generation"})
_FEATURES_BYTES = 40 * 1024  # at most, since only a window of a text is read
_NEED = attrgetter("need")


class Classification(Struct):
    """A conversation's task, with the confidence and any escalation reason."""

    task: Task
    confidence: float
    escalation_reason: str | None  # why it must not go to the light tier
    classifier: Classifier
    predictions: list[Prediction] = []

    @property
    def difficulty(self) -> float:
        """From 0 to 1: the share of mixed prompts that look easier. Few requests need it."""
        return max(map(self.classifier.difficulty, self.predictions), default=0.0)

    @property
    def need(self) -> float:
        """From 0 to 1: below 0.5 a light model will do, and above 0.75 it takes a strong one."""
        need = max(map(_NEED, self.predictions)) if self.predictions else 0.0
        return max(need, UNKNOWN) if self.escalation_reason else need


def classify(messages: list[Message], classifier: Classifier) -> Classification:
    latest = _text(messages[-1]) if messages and messages[-1].role == "user" else ""
    instructions = _instructions(messages) if len(messages) > 1 or not latest else ""
    if task := background.job(latest) or (
        len(messages) == 2 and background.system_job(instructions)
    ):
        return Classification(task, 1.0, None, classifier)
    if len(messages) == 1 and latest:
        only = _request(latest, classifier)
        if only.task in HEAVY_TASKS:
            reason = signs.DESTRUCTIVE if signs.destructive(only.features) else None
        else:
            reason = _wording_reason(only, classifier) or _uncertainty_reason(only)
        return Classification(only.task, only.confidence, reason, classifier, [only])
    turns = _thread(messages, latest, classifier)
    under_way = signs.DESTRUCTIVE if _destructive_in_progress(messages, classifier) else None
    system = _remembered(_system, instructions, classifier, messages) if instructions else None
    setting = [system] if system and _raises_need(system) else []
    if system and turns and (system.task == "chat" or system.confidence < _LIKELY):
        system = None
    if system is not None:
        decider = _deciding_prediction(system, turns[-1]) if turns else system
    elif turns:
        decider = turns[-1]
    else:
        return Classification("chat", 1.0, under_way, classifier)
    escalation_reason = under_way or _escalation_reason(decider, turns, classifier)
    if decider is system and system.task in MATERIAL_TASKS and not escalation_reason:
        turns = []  # what the user sends is quoted, not asked
    asked = [decider, *turns, *setting]
    return Classification(decider.task, decider.confidence, escalation_reason, classifier, asked)


def turns_to_encode(messages: list[Message], classifier: Classifier) -> list[Features]:
    """The user turns that decide. The encoder has not been taught system prompts."""
    read = {
        each.features.text: each.features for each in classify(messages, classifier).predictions
    }
    read.pop(_instructions(messages), None)
    return [*read.values()]


def _remembered(
    read: Callable[[str, Classifier], Prediction],
    text: str,
    classifier: Classifier,
    messages: list[Message],
) -> Prediction:
    """Each turn of a tool loop has the same system prompt and the same request."""
    if not (segment := lasting_segment(messages)) or classifier.has_opinions:
        return read(text, classifier)
    inputs = text, weakref.ref(classifier)  # one that a reload has replaced takes megabytes
    size = getsizeof(text) + _FEATURES_BYTES
    return segment.hold(read, inputs, size, lambda: read(text, classifier))


def _system(text: str, classifier: Classifier) -> Prediction:
    return classifier.predict(text)


def _request(text: str, classifier: Classifier) -> Prediction:
    """Where quoted words leave the need in doubt, the instruction alone settles it."""
    whole = classifier.predict(text)
    in_doubt = whole.task in MATERIAL_TASKS and MIDDLING_NEED <= whole.need <= STRONG_NEED
    if in_doubt and whole.readable and (instruction := signs.before_quotation(whole.features)):
        alone = classifier.predict(instruction)
        if alone.task == whole.task:
            whole.need = alone.need
    return whole


def _raises_need(system: Prediction) -> bool:
    """Whether a system prompt makes any request harder, as a pharmacist's or an agent's does."""
    if system.task in HEAVY_TASKS:
        return system.confidence >= _LIKELY
    cues = system.features.blocks[0][0]
    return system.need > STRONG_NEED and any(cue.startswith("lead stakes_") for cue in cues)


def _thread(messages: list[Message], latest: str, classifier: Classifier) -> list[Prediction]:
    """The latest request and those that it follows on from. The last in the list sets the task."""
    turns: list[Prediction] = []
    if _is_closing_thanks(latest, messages):
        return [classifier.predict(latest)]
    for text in _user_texts(messages):
        if signs.only_agrees(text):
            continue
        if turns:
            turns.append(_request(text, classifier))
        else:
            turns.append(_remembered(_request, text, classifier, messages))
        if len(messages) <= 2 or not _is_follow_up(turns[-1]):
            break
        if len(turns) == _MAX_CLASSIFIED_TURNS:
            # A long run of follow-ups most likely goes back to the opening request.
            turns.append(classifier.predict(_opening(messages)))
            break
    if len(turns) > 1 and turns[-1].task == "chat":
        # Small talk has no task to inherit, so the latest turn that has one decides.
        turns.append(next((turn for turn in turns if turn.task != "chat"), turns[0]))
    if turns and turns[-1].task == "image_generation" and signs.only_remarks(latest):
        return [classifier.predict(latest)]  # "Thanks!" after a picture must not generate another
    return turns


def _is_closing_thanks(latest: str, messages: list[Message]) -> bool:
    """Thanks for an answer end the work. Thanks for an offer ("Shall I?") may accept it."""
    if len(messages) < 2 or not signs.only_thanks(latest):
        return False
    return not _text(messages[-2]).endswith(("?", "？"))


def _is_follow_up(turn: Prediction) -> bool:
    turn = turn.unaided or turn  # the encoder is sure even of a fragment, such as "the old ones"
    if turn.task in HEAVY_TASKS and turn.confidence >= _LIKELY:
        return False
    if turn.task in _DISTINCT_TASKS and turn.confidence >= _CONFIDENT:
        return False
    features = turn.features
    if turn.task != "chat" and turn.confidence >= _CONFIDENT and signs.has_pasted_text(features):
        return False
    if len(features.window) > _FOLLOW_UP_CHARS:
        return turn.task == "chat" and signs.refers_back(features)
    return signs.refers_back(features) or (
        features.tokens < _SHORT_TURN_TOKENS and turn.confidence < _CONFIDENT
    )


def _deciding_prediction(system: Prediction, user: Prediction) -> Prediction:
    """Under a system prompt that states a task, the user's turn is usually its material."""
    if user.confidence < _CONFIDENT:
        return system
    if user.task in HEAVY_TASKS:
        return user
    return user if system.task in HEAVY_TASKS and user.task in _DISTINCT_TASKS else system


def _escalation_reason(
    decider: Prediction, turns: list[Prediction], classifier: Classifier
) -> str | None:
    # A system prompt is left out: it names destructive acts mostly to forbid them.
    if any(signs.destructive(turn.features) for turn in turns):
        return signs.DESTRUCTIVE
    if decider.task in HEAVY_TASKS:
        return None
    for turn in turns:
        if warning := _wording_reason(turn, classifier):
            return warning
    # Pasted text and follow-ups classify unreliably, so they count only when probably heavy.
    return (
        "low confidence"
        if any(turn.heavy > 0.5 and turn.need >= MIDDLING_NEED for turn in turns)
        else _uncertainty_reason(decider)
    )


def _wording_reason(turn: Prediction, classifier: Classifier) -> str | None:
    if warning := signs.warning(turn.features):
        return warning
    # A light opening can hide a heavy request that comes after it.
    second = signs.second_request(turn.features)
    return "several intents" if second and classifier.predict(second).heavy > _LIKELY else None


def _uncertainty_reason(prediction: Prediction) -> str | None:
    if not prediction.readable:
        return "an unfamiliar language"
    # Doubt about the task does not matter when the request is easy whichever it is.
    doubtful = prediction.heavy > MAX_HEAVY_PROBABILITY and prediction.need >= MIDDLING_NEED
    return "low confidence" if doubtful else None


def _destructive_in_progress(messages: list[Message], classifier: Classifier) -> bool:
    """Whether the assistant is calling a destructive tool, or has just been told to go ahead."""
    replies = [message for message in messages[-_OPENING:] if message.role == "assistant"]
    if not replies:
        return False
    last, reply = messages[-1], replies[-1]
    if last.role == "tool":
        calls = (part for part in reply.parts[-_OPENING:] if type(part) is Call)
        return any(signs.destructive_tool(call.name) for call in calls)
    return signs.only_agrees(_text(last)) and signs.destructive(classifier.features(_text(reply)))


def _user_texts(messages: list[Message]) -> Iterator[str]:
    """Latest first, and at last the opening request, in case the search stopped before it."""
    roles, at, count = roles_of(messages), len(messages), 0
    while count < _MAX_TURNS and (at := roles.rfind("u", -_MAX_MESSAGES, at)) >= 0:
        count += 1
        if text := _text(messages[at]):
            yield text
    if (count == _MAX_TURNS or len(messages) > _MAX_MESSAGES) and (text := _opening(messages)):
        yield text


def _opening(messages: list[Message]) -> str:
    return next((_text(message) for message in messages[:_OPENING] if message.role == "user"), "")


def _instructions(messages: list[Message]) -> str:
    return "\n".join([_text(m) for m in messages[:_OPENING] if m.role == "system"]).strip()


def _text(message: Message) -> str:
    """What the sender typed, without tool results, and without the middle of a huge text."""
    parts = message.parts
    if len(parts) == 1 and type(parts[0]) is Text:
        return background.wrapped_question(_ends(parts[0].text).strip())
    if len(parts) > 2 * _END_PARTS:
        parts = parts[:_END_PARTS] + parts[-_END_PARTS:]
    return "\n".join([_ends(part.text) for part in parts if type(part) is Text]).strip()


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else text[:_END_CHARS] + text[-_END_CHARS:]
