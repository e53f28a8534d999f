"""Stored reasoning keeps the JSON form that the first release wrote."""

from types import SimpleNamespace

from gateway.core import codec
from gateway.core.conversation import Message, Reasoning, ReasoningSignature, Text
from gateway.safeguards import reasoning

SIGNATURE = ReasoningSignature("messages", {"signature": "c2ln"}, "c2ln")
STORED = (
    b'[{"text":"Hm.","seal":{"dialect":"messages","data":{"signature":"c2ln"},"token":"c2ln"},'
    b'"issuer":"anthropic","restored":true}]'
)


def test_a_signature_is_stored_under_its_released_key():
    answer = Message("assistant", [Reasoning("Hm.", SIGNATURE)])
    model = SimpleNamespace(provider=SimpleNamespace(id="anthropic"))
    assert codec.encode(reasoning.to_store(answer, ["turn"], model)["turn"]) == STORED


def test_reasoning_that_the_release_stored_is_restored_with_its_signature():
    turn = Message("assistant", [Text("Yes.")])
    [restored] = reasoning.restore([turn], {0: "turn"}, {"turn": codec.decode(STORED)})
    assert restored.parts == [Reasoning("Hm.", SIGNATURE, "anthropic", restored=True), Text("Yes.")]
