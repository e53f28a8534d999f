"""What the optional encoder is given, and what it gives back. This file needs no extra."""

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The head was fitted to this revision, whose files have these SHA-256 digests.
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
FILES = {
    "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
    "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
}

# A logit for each task, then the log-odds of needing a strong model for each kind of work.
Opinion = list[float]
SHARE = 0.35  # of a prediction; alone, the encoder is less accurate than the classifier

_HEAD_CHARS, _TAIL_CHARS = 400, 200


def excerpt(text: str) -> str:
    """Both ends of a text, without the lone surrogates that the tokenizer refuses."""
    if len(text) > _HEAD_CHARS + _TAIL_CHARS:
        text = f"{text[:_HEAD_CHARS]} {text[-_TAIL_CHARS:]}"
    return text.encode(errors="replace").decode()
