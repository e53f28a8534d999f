"""What the optional encoder is given, and what it gives back. This file needs no extra."""

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FILES = ("model.safetensors", "tokenizer.json")

# A logit for each task, then the log-odds of needing a strong model for each kind of work.
Opinion = list[float]
SHARE = 0.35  # of a prediction; alone, the encoder is less accurate than the classifier

_HEAD_CHARS, _TAIL_CHARS = 400, 200


def excerpt(text: str) -> str:
    """Both ends of a text, without the lone surrogates that the tokenizer refuses."""
    if len(text) > _HEAD_CHARS + _TAIL_CHARS:
        text = f"{text[:_HEAD_CHARS]} {text[-_TAIL_CHARS:]}"
    return text.encode(errors="replace").decode()
