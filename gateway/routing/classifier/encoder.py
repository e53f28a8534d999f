"""A pretrained sentence encoder, whose opinion of a text is mixed with the classifier's own.

It needs the `encoder` extra. The model is a small BERT, run with numpy from its published weights,
which spares an install the gigabytes of PyTorch.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]
from tokenizers import Tokenizer

from gateway.routing.classifier import need
from gateway.routing.classifier.features import Features
from gateway.routing.classifier.opinions import FILES, MODEL, REVISION, Opinion, excerpt

Floats = NDArray[np.floating[Any]]

# A row for each of `Encoder.inputs`, and a column for each number of an opinion.
HEAD = Path(__file__).with_name("encoder_head.npy")

_HEAD_TOKENS, _TAIL_TOKENS = 44, 20
_LAYERS, _ATTENTION_HEADS = 12, 12
_READ_LAYERS = (5, 11)  # together they were more accurate than either
_WORDS = "embeddings.word_embeddings.weight"


class Encoder:
    """Reads a text in tens of milliseconds, so it must stay off the event loop."""

    def __init__(self, folder: Path) -> None:
        """Raises ValueError if the folder does not hold the model."""
        path = folder / "model.safetensors"
        try:
            for name in FILES:
                _check(folder / name)
            self._words = _WordVectors(path)
            file: Any = safe_open(path, "np")
        except OSError as error:
            raise ValueError(f"cannot read the encoder: {error}") from error
        self._tensors: dict[str, Floats] = {
            name: file.get_tensor(name) for name in {*file.keys()} - {_WORDS}
        }
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._head: Floats = np.load(HEAD)
        threadpool_limits(1, "blas")  # the other cores are for serving

    def opinion(self, features: Features) -> Opinion:
        """Raises OSError if the model's file has gone or changed."""
        opinion: Opinion = (self.inputs(features) @ self._head).tolist()
        return opinion

    def inputs(self, features: Features) -> Floats:
        """The text's meaning, then a constant and its measures of length."""
        meaning = self.meaning(excerpt(features.text))
        return np.concatenate([*meaning, (1, *need.measures(features))], dtype=np.float32)

    def meaning(self, text: str) -> list[Floats]:
        """For each layer that is read, the mean over the tokens, as a unit vector."""
        ids = self._tokenizer.encode(text).ids
        if len(ids) > _HEAD_TOKENS + _TAIL_TOKENS:
            ids = ids[:_HEAD_TOKENS] + ids[-_TAIL_TOKENS:]
        states = self._words.read(ids)
        states += self._tensors["embeddings.position_embeddings.weight"][: len(ids)]
        states += self._tensors["embeddings.token_type_embeddings.weight"][0]
        states, means = self._normalized("embeddings", states), []
        for layer in range(_LAYERS):
            states = self._layer(f"encoder.layer.{layer}", states)
            if layer in _READ_LAYERS:
                means.append(states.mean(axis=0))
        return [mean / np.linalg.norm(mean) for mean in means]

    def _layer(self, name: str, states: Floats) -> Floats:
        states = self._added(f"{name}.attention.output", self._attended(name, states), states)
        wide = self._dense(f"{name}.intermediate.dense", states)
        # GELU, in the form that needs no error function.
        wide *= 0.5 + 0.5 * np.tanh(wide * (0.7978846 + 0.0356774 * wide * wide))
        return self._added(f"{name}.output", wide, states)

    def _attended(self, name: str, states: Floats) -> Floats:
        queries, keys, values = (
            self._dense(f"{name}.attention.self.{part}", states)
            .reshape(len(states), _ATTENTION_HEADS, -1)
            .swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = queries @ keys.swapaxes(1, 2) / keys.shape[2] ** 0.5
        odds = np.exp(scores - scores.max(axis=2, keepdims=True))
        attended: Floats = odds @ values / odds.sum(axis=2, keepdims=True)
        return attended.swapaxes(0, 1).reshape(states.shape)

    def _added(self, name: str, change: Floats, states: Floats) -> Floats:
        return self._normalized(name, self._dense(f"{name}.dense", change) + states)

    def _dense(self, name: str, states: Floats) -> Floats:
        # With the large matrix first, BLAS is quicker on a few tokens.
        return (self._tensors[f"{name}.weight"] @ states.T).T + self._tensors[f"{name}.bias"]

    def _normalized(self, name: str, states: Floats) -> Floats:
        centred = states - states.mean(axis=1, keepdims=True)
        scaled: Floats = centred / np.sqrt((centred * centred).mean(axis=1, keepdims=True) + 1e-12)
        name += ".LayerNorm"
        return scaled * self._tensors[f"{name}.weight"] + self._tensors[f"{name}.bias"]


class _WordVectors:
    """Four fifths of the model's file, of which a text needs a few rows. They stay on disk.

    The library would map the file into memory, where copying over it kills the process.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._modified = path, path.stat().st_mtime_ns
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))[_WORDS]
            self._start = file.tell() + header["data_offsets"][0]
        self._row_bytes = 4 * header["shape"][1]

    def read(self, ids: list[int]) -> Floats:
        rows = bytearray()
        with self._path.open("rb") as file:
            for at in ids:
                file.seek(self._start + at * self._row_bytes)
                rows += file.read(self._row_bytes)
        if self._path.stat().st_mtime_ns != self._modified:
            raise OSError(f"{self._path} has changed")
        return np.frombuffer(rows, "<f4").reshape(len(ids), -1)


def _check(path: Path) -> None:
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != FILES[path.name]:
            raise ValueError(
                f"{path} is incomplete, altered, or of another model than {MODEL} "
                f"at revision {REVISION}"
            )
