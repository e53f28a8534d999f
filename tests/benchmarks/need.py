"""Measures need, and tasks in each language, for docs/classifier.md.

    python -m tests.benchmarks.need held-out
    python -m tests.benchmarks.need sources FOLDER WORDS

`held-out` reads `need_prompts/` with the shipped weights. Never tune on it or read its errors.
`sources` leaves out whole public sources and whole files of the project's prompts. FOLDER holds
train.jsonl and dev.jsonl, and WORDS is from scripts/word_vectors.py. Public prompts are halved by a
hash, and reported on the half whose errors are never read.
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

from msgspec import structs

from gateway.core.conversation import Message, Text
from gateway.routing.classification import classify
from gateway.routing.classifier import Classifier
from gateway.routing.classifier.labelled import Labelled
from gateway.routing.classifier.need import level
from gateway.routing.classifier.training import Trainer, assign_folds, corpus
from gateway.routing.classifier.training.words import Words
from tests.benchmarks.routing import prompts, reported

HELD_OUT = Path(__file__).with_name("need_prompts")
# One of these is left out with each fifth of the public sources, which saves fits.
LEFT_OUT = [
    ("en-work", "en-building", "zh-need", "es"),
    ("en-stakes", "ja", "pt"),
    ("en-expert", "en-routine", "en-trouble", "zh-mixed", "ru"),
    ("en-everyday", "zh-trouble", "ko", "de"),
    ("en-mixed", "en-brief", "zh-brief", "fr"),
]


def held_out_rows(folder):
    rows = []
    for path in sorted(folder.glob("*.txt")):
        for heading, text in corpus.headed_lines(path):
            task, need = corpus.parse_heading(heading)
            rows.append(Labelled(text, task, path.stem, need))
    return rows


def count(rows, classifier):
    counts = Counter()
    for row in rows:
        got = classify([Message("user", [Text(row.text)])], classifier)
        counts.update(["all", row.need, (row.need, level(got.need))])
        counts["right"] += got.task == row.task
        counts["picture"] += got.task == "image_generation" != row.task
    return counts


def show(title, counts):
    def share(label, sent):
        part, whole = counts[label, sent], counts[label]
        return f"{part} of {whole} ({part / (whole or 1):.1%})"

    print(
        f"{title}: {counts['all']} prompts, task {counts['right'] / counts['all']:.1%}, "
        f"strong sent light {share('strong', 'light')}, sent strong {share('strong', 'strong')}, "
        f"light kept light {share('light', 'light')}, unwanted pictures {counts['picture']}"
    )


def held_out():
    classifier = Classifier.load()
    for folder in HELD_OUT, HELD_OUT / "typed":
        print(f"{folder.name}/")
        rows = held_out_rows(folder)
        for code in corpus.LANGUAGES:
            show(code, count([row for row in rows if row.source == code], classifier))
        show("other", count([row for row in rows if row.source not in ("en", "zh")], classifier))
        show("all", count(rows, classifier))


def sources(folder, words):
    public, lines = prompts(folder)
    own, trainer = corpus.own_prompts(public), Trainer(words=Words(words))
    folds, totals = assign_folds(public), defaultdict(Counter)
    for fold, names in enumerate(LEFT_OUT):
        left = [corpus.SOURCE + name for name in names]
        others = [row for row, at in zip(public, folds, strict=True) if at != fold]
        classifier = Classifier(trainer.fit(others, without=names))
        for name, source in zip(names, left, strict=True):
            counts = count([row for row in own if row.source == source], classifier)
            show(name, counts)
            totals[f"own {name[:2] if '-' in name else 'other'}"] += counts
        for row, line, at in zip(public, lines, folds, strict=True):
            if at == fold and reported(row):
                by_source = structs.replace(row, need=corpus.SOURCE_NEEDS.get(row.source))
                counts = count([by_source], classifier)
                totals[f"source {row.source}"] += counts
                totals[f"public {line['lang']}"] += counts
                if "made" not in line:
                    totals[f"public {line['lang']}, unwrapped"] += counts
    for title in sorted(totals):
        show(title, totals[title])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["held-out"]:
            held_out()
        case ["sources", folder, words]:
            sources(Path(folder), Path(words))
        case _:
            sys.exit(__doc__)
