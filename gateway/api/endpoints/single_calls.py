"""Endpoints whose request goes to a model as it is."""

from gateway.api.endpoints.base import Endpoint
from gateway.dialects import (
    completions,
    embeddings,
    image_edits,
    images,
    moderations,
    rerank,
    speech,
    transcripts,
)
from gateway.pipeline.chain import SINGLE_CALL_STEPS
from gateway.pipeline.steps.cache import use_cache
from gateway.pipeline.steps.form_encoder import load_form_encoder
from gateway.pipeline.steps.raw_prompt import check_route
from gateway.pipeline.steps.route import choose_model

_TEXT_STEPS = (choose_model, use_cache)
_MEDIA_STEPS = (choose_model,)  # files and audio are too large for the cache
_UPLOAD_STEPS = (*_MEDIA_STEPS, load_form_encoder)

EMBEDDINGS = Endpoint("/v1/embeddings", embeddings.EMBEDDINGS, SINGLE_CALL_STEPS)
IMAGE_GENERATIONS = Endpoint("/v1/images/generations", images.IMAGES, SINGLE_CALL_STEPS)
IMAGE_EDITS = Endpoint("/v1/images/edits", image_edits.IMAGE_EDITS, _UPLOAD_STEPS)
TRANSCRIPTIONS = Endpoint("/v1/audio/transcriptions", transcripts.TRANSCRIPTIONS, _UPLOAD_STEPS)
TRANSLATIONS = Endpoint("/v1/audio/translations", transcripts.TRANSLATIONS, _UPLOAD_STEPS)
SPEECH = Endpoint("/v1/audio/speech", speech.SPEECH, _MEDIA_STEPS)
RERANK = Endpoint("/v1/rerank", rerank.RERANK, _TEXT_STEPS)
MODERATIONS = Endpoint("/v1/moderations", moderations.MODERATIONS, _TEXT_STEPS)
COMPLETIONS = Endpoint("/v1/completions", completions.COMPLETIONS, (check_route, *_TEXT_STEPS))
