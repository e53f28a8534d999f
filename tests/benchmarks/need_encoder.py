"""Measures what the optional encoder adds, for docs/classifier.md.

    python -m tests.benchmarks.need_encoder FOLDER WORDS

The arguments and the folds are those of `need sources`. It takes about fifteen minutes. Public
sources are sampled, and each prompt counts for those of its source that were passed over. Every
source, the project's files included, is reported on the half that chose no setting.
"""

import sys
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from gateway.routing.classification import MIDDLING_NEED, classify, turns_to_encode
from gateway.routing.classifier import Classifier
from gateway.routing.classifier.training import Trainer, assign_folds, corpus
from gateway.routing.classifier.training.encoder_head import fit_head, sample
from gateway.routing.classifier.training.words import Words
from gateway.upstream.encoder import load_encoder
from tests.benchmarks.need import HELD_OUT, LEFT_OUT, held_out_rows
from tests.benchmarks.routing import alone, prompts, reported

RESULT = [("label", "U8"), ("weight", "f8"), ("right", "?", 2), ("need", "f8", 2)]


def result(row, label, weight, classifier, opinion_of):
    """`right` and `need` are each without the encoder, then with it."""
    messages = alone(row.text)
    opinions = {turn.text: opinion_of(turn.text) for turn in turns_to_encode(messages, classifier)}
    both = [classify(messages, each) for each in (classifier, classifier.with_opinions(opinions))]
    return label or "", weight, [got.task == row.task for got in both], [got.need for got in both]


def show(title, results):
    rows = np.array(results, dtype=RESULT)
    strong, light = rows[rows["label"] == "strong"], rows[rows["label"] == "light"]

    def shares(flags, of):
        return " to ".join(f"{share:.1%}" for share in np.average(flags, 0, of["weight"]))

    rng = np.random.default_rng(0)
    draws = [(rng.choice(strong, len(strong)), rng.choice(light, len(light))) for _ in range(1000)]
    low, high = np.percentile([change(*draw) for draw in draws], (2.5, 97.5))
    print(
        f"{title}: {len(rows)} prompts, {len(strong)} strong; task {shares(rows['right'], rows)}, "
        f"strong sent light {shares(strong['need'] < MIDDLING_NEED, strong)}, "
        f"light kept light {shares(light['need'] < MIDDLING_NEED, light)}; "
        f"at equal light kept, {change(strong, light):+.1f} points ({low:+.1f} to {high:+.1f})"
    )


def change(strong, light):
    """In strong prompts sent light, with the encoder's mark moved to keep as many light."""
    kept = np.average(light["need"][:, 0] < MIDDLING_NEED, weights=light["weight"])
    mark = np.quantile(light["need"][:, 1], kept, weights=light["weight"], method="inverted_cdf")
    sent = strong["need"][:, 0] < MIDDLING_NEED, strong["need"][:, 1] <= mark
    return 100 * (sent[1].mean() - sent[0].mean())


def main(folder, words):
    public, lines = prompts(folder)
    own, sampled = corpus.own_prompts(public), sample(public)
    shipped, encoder = Classifier.load(), load_encoder(True, offline=False)
    inputs_of = cache(lambda text: encoder.inputs(shipped.features(text)))
    fold_of = dict(zip((row.source for row in public), assign_folds(public), strict=True))
    fold_of |= {corpus.SOURCE + name: at for at, names in enumerate(LEFT_OUT) for name in names}
    line_of = {row.text: line for row, line in zip(public, lines, strict=True)}
    sizes, taken = (Counter(row.source for row in rows + own) for rows in (public, sampled))
    trainer, groups = Trainer(words=Words(words)), defaultdict(list)
    for fold, names in enumerate(LEFT_OUT):
        others = [row for row in public if fold_of[row.source] != fold]
        classifier = Classifier(trainer.fit(others, without=names))
        head = fit_head(
            [row for row in sampled + own if fold_of.get(row.source) != fold], inputs_of
        )

        def opinion_of(text, head=head):
            return (inputs_of(text) @ head).tolist()

        for row in sampled + own:
            if fold_of.get(row.source) == fold and reported(row):
                label = row.need or corpus.SOURCE_NEEDS.get(row.source)
                weight = sizes[row.source] / taken[row.source]
                for title in titles(row, line_of):
                    groups[title].append(result(row, label, weight, classifier, opinion_of))
    for row in held_out_rows(HELD_OUT) + held_out_rows(HELD_OUT / "typed"):
        groups["held out"].append(
            result(row, row.need, 1, shipped, lambda text: encoder.opinion(shipped.features(text)))
        )
    for title in sorted(groups):
        show(title, groups[title])


def titles(row, line_of):
    if row.source.startswith(corpus.SOURCE):
        language, _, kind = row.source.removeprefix(corpus.SOURCE).partition("-")
        return [f"own {language if kind else 'other'}"] + ["own trouble"] * (kind == "trouble")
    line = line_of[row.text]
    title = f"public {line['lang']}"
    return [title] if "made" in line else [title, f"{title}, unwrapped"]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
