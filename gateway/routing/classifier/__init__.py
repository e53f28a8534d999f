"""Names the task of a prompt."""

import re
from pathlib import Path

from gateway.core.tasks import Task

_RULES: dict[Task, str] = {
    "translate": r"translate|翻译",
    "summarize": r"summar|tl;?dr|总结|摘要",
    "sql": r"\bsql\b|\bselect\b.{1,80}\bfrom\b",
    "code": r"```|python|javascript|function|\bcode\b|\bbug\b|代码|函数|报错",
    "math": r"solve|prove|integral|equation|calculate|计算|方程|证明",
    "reasoning": r"puzzle|riddle|logic|推理",
    "image_generation": r"\bdraw\b|(generate|create) an? (image|picture)|画一",
    "classify": r"classify|sentiment|分类",
    "extract": r"extract|提取",
    "writing": r"write|draft|写",
}


class Classifier:
    @classmethod
    def load(cls, path: Path | None = None) -> "Classifier":
        return cls()

    def task(self, text: str) -> Task:
        text = text[:1000].lower()
        return next((task for task, rule in _RULES.items() if re.search(rule, text)), "chat")
