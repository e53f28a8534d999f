"""Keeps a conversation at one of its model's deployments, on whichever node it is served."""

from gateway.config.deployments import place_of
from gateway.config.models import Model
from gateway.config.snapshot import Snapshot
from gateway.core.conversation import Foreign, Prompt, Reasoning
from gateway.core.issuers import sealed_names
from gateway.core.sessions import Session
from gateway.handler.answer import Answer
from gateway.handler.context import RequestContext
from gateway.handler.request import ModelRequest
from gateway.routing.decision import RouteDecision
from gateway.routing.deployments import Affinity, in_order
from gateway.tokens.estimate import prompt_tokens

SESSION_SECONDS = 3_600


async def affinity_of(context: RequestContext, request: ModelRequest, session: Session) -> Affinity:
    prompt = request.prompt
    tokens = 0 if session.continues else prompt_tokens(prompt)
    previous = await context.services.sessions.get(_key(session)) if session.has_history else None
    issuer, needed = _latest_issuer(prompt) if request.has_stored_reasoning else ("", False)
    key = session.affinity_key(tokens) or context.id
    return Affinity(key, previous.decode() if previous else "", issuer, needed)


async def remember_deployment(context: RequestContext, session: Session, answer: Answer) -> Answer:
    """The hash alone would take it back from a deployment that it has had to move to."""
    model = answer.attempt.candidates.model if answer.attempt else None
    if model and _with_others(context.snapshot, model):
        place, consumer = place_of(model).encode(), context.principal.consumer
        await context.services.sessions.put(
            _key(session), place, SESSION_SECONDS, consumer, context.warnings
        )
    return answer


def presumed_issuer(decision: RouteDecision) -> str:
    """Sealed content with no record is taken to be from where its conversation belongs."""
    state = decision.query.state
    model = _with_others(state.snapshot, decision.candidates.model)
    return in_order(model, state.affinity)[0].provider.id if model else ""


def _key(session: Session) -> str:
    return f"at:{session.key}"


def _with_others(snapshot: Snapshot, deployment: Model) -> Model | None:
    """Its model, if that has several."""
    model = snapshot.models.get(deployment.name)
    return model if model and model.further and model.is_same(deployment) else None


def _latest_issuer(prompt: Prompt) -> tuple[str, bool]:
    """Also whether the conversation suffers without it: in a tool loop, or after a compaction."""
    in_loop = prompt.in_tool_loop
    for message in reversed(prompt.messages):
        in_loop = in_loop and message.role != "user"
        for part in message.parts:
            if isinstance(part, Reasoning | Foreign) and part.issuer:
                compacts = type(part) is Foreign and part.source.get("type") == "compaction"
                return part.issuer, compacts or (in_loop and bool(sealed_names(part)))
    return "", False
