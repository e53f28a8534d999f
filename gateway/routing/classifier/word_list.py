"""The words that share rows. A third are in scripts that many gateways are never sent."""

import re
from bisect import bisect_left
from collections.abc import Iterable

Group = tuple[str, int]  # words with spaces between them, and their row

# Cyrillic; then Japanese, Chinese and Korean. Each has its first character, and one past its last.
_SCRIPTS = (("\u0400", "\u0530"), ("\u3040", "\ud7b0"))


class WordList:
    """Puts words in a table. Those of the scripts above are added when a text first has one."""

    def __init__(self, groups: Iterable[Group], table: dict[str, int]) -> None:
        self._table = table
        by_script: dict[tuple[str, str], list[Group]] = {script: [] for script in _SCRIPTS}
        for text, row in groups:
            words = sorted(text.split(" "))
            for (first, past), waiting in by_script.items():
                span = slice(bisect_left(words, first), bisect_left(words, past))
                waiting.append((" ".join(words[span]), row))
                del words[span]
            self._add(words, row)
        self._waiting = [
            (re.compile(f"[{first}-{past}]"), waiting)
            for (first, past), waiting in by_script.items()
        ]

    def add_scripts_of(self, text: str) -> None:
        """Two threads may both add a script's words, but neither goes on without them."""
        for script, groups in self._waiting:
            if script.search(text):
                for words, row in groups:
                    self._add(words.split(), row)
                self._waiting = [each for each in self._waiting if each[0] is not script]

    def _add(self, words: list[str], row: int) -> None:
        table = self._table
        for word in words:
            table[word] = row
