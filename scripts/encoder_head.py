"""Fits the layer that reads the optional encoder's output. It takes about ten minutes.

pip install -e '.[train,encoder]'
python scripts/encoder_head.py train.jsonl dev.jsonl
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np

from gateway.routing.classifier import Classifier
from gateway.routing.classifier.encoder import HEAD
from gateway.routing.classifier.labelled import read_labelled
from gateway.routing.classifier.training.corpus import own_prompts
from gateway.routing.classifier.training.encoder_head import fit_head, sample
from gateway.upstream.encoder import load_encoder


def main(files: list[str]) -> None:
    public = [row for file in files for row in read_labelled(Path(file))]
    classifier, encoder = Classifier.load(), load_encoder(True, offline=False)
    inputs_of = cache(lambda text: encoder.inputs(classifier.features(text)))
    np.save(HEAD, fit_head(sample(public) + own_prompts(public), inputs_of))


if __name__ == "__main__":
    main(sys.argv[1:])
