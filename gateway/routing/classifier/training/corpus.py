"""The project's own training prompts, all model-written and model-labelled.

Each file in `prompts/` holds a prompt a line under `## task` headings, with `\\n` for a line break.
A line with a slot, such as `{note}`, is used several times with different material in the slot,
which teaches that the instruction decides the task and the pasted material does not.
"""

import random
import re
import tomllib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from gateway.core.tasks import TASKS
from gateway.routing.classifier.labelled import Labelled

SOURCE = "tallygate (model-labelled)"

_FOLDER = Path(__file__).parent
_SLOT = re.compile(r"\{([a-z]+)\}")
_CHINESE = re.compile("[一-鿿]")
_FILLINGS = 4


def cues() -> dict[str, str]:
    return tomllib.loads((_FOLDER / "cues.toml").read_text(encoding="utf-8"))


def language(text: str) -> str:
    return "zh" if _CHINESE.search(text) else "en"


def own_prompts(others: Sequence[Labelled]) -> list[Labelled]:
    """Our prompts, with slots filled from our own material and from passages in `others`."""
    chance = random.Random(0)
    rows = []
    for tongue in ("en", "zh"):
        sections = _sections(tongue)
        sections["passage"] += _passages(others, tongue)
        for task in TASKS:
            for line in sections[task]:
                for _ in range(_FILLINGS if _SLOT.search(line) else 1):
                    rows.append(Labelled(_fill(line, sections, chance), task, SOURCE))
    return rows


def _fill(line: str, sections: dict[str, list[str]], chance: random.Random) -> str:
    return _SLOT.sub(lambda slot: chance.choice(sections[slot[1]]), line)


def _sections(tongue: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = defaultdict(list)
    for name in (tongue, "any"):
        heading = ""
        for line in (_FOLDER / "prompts" / f"{name}.txt").read_text(encoding="utf-8").splitlines():
            if line.startswith("## "):
                heading = line[3:]
            elif line and heading:
                sections[heading].append(line.replace("\\n", "\n"))
    return sections


def _passages(rows: Sequence[Labelled], tongue: str) -> list[str]:
    pasted = (row.text for row in rows if row.task in ("summarize", "extract") and "\n" in row.text)
    longest = (max(text.split("\n"), key=len) for text in pasted)
    return [text for text in longest if len(text) > 100 and language(text) == tongue][:150]
