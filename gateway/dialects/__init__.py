"""The wire formats that clients and providers speak. No I/O."""

from catalog.schema import DialectName
from gateway.config.models import Model, Provider
from gateway.core.conversation import Prompt
from gateway.dialects.base import Client, Dialect
from gateway.dialects.chat import CHAT
from gateway.dialects.embeddings import EMBEDDINGS
from gateway.dialects.images import IMAGES
from gateway.dialects.messages import MESSAGES
from gateway.dialects.responses import RESPONSES

DIALECTS: dict[DialectName, Dialect] = {
    dialect.name: dialect for dialect in (CHAT, RESPONSES, MESSAGES)
}


def spoken_to(model: Model, prompt: Prompt) -> Dialect:
    if prompt.endpoint == "conversation":
        return DIALECTS[model.dialect]
    return EMBEDDINGS if prompt.endpoint == "embeddings" else IMAGES


def provider_headers(client: Client, provider: Provider, key: str) -> dict[str, str]:
    headers = {"content-type": "application/json", "user-agent": "tallygate", **client.headers}
    if key:
        name = provider.preset.key_header or client.key_header
        headers[name] = f"Bearer {key}" if name.lower() == "authorization" else key
    return headers
