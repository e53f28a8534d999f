"""What a conversation asks for."""

from msgspec import Struct

from gateway.core.conversation import Message
from gateway.core.tasks import HEAVY_TASKS, Task
from gateway.routing.classifier import Classifier


class Reading(Struct):
    task: Task
    confidence: float
    difficulty: float
    doubt: str | None  # why a light task must not go to the light tier


def read(messages: list[Message], classifier: Classifier) -> Reading:
    text = next((message.text for message in reversed(messages) if message.role == "user"), "")
    task = classifier.task(text)
    return Reading(task, 0.8, 0.7 if task in HEAVY_TASKS else 0.2, None)
