import base64
import io
import json
import struct

import pytest

from tests.harness.gateway import error_of, warnings_of
from tests.harness.provider import answer, status
from tests.safeguards.agent import PICTURE, TOOLS, both_ways, chosen, heard, said

MORE_MODELS = """
    [models.vectors]
    provider = "mock"
    tier = "flagship"
    output = ["embedding"]
    price = { input = 2, output = 0 }
    [models.small-vectors]
    provider = "mock"
    tier = "light"
    output = ["embedding"]
    price = { input = 1, output = 0 }
    [models.painter]
    provider = "mock"
    output = ["image"]
    price = { input = 0, output = 0, image = 0.04 }
    [routes.search]
    models = ["vectors", "small-vectors"]
    strategy = "cheapest"
"""
VECTOR = [0.5, -1.0]
PACKED = base64.b64encode(struct.pack("<2f", *VECTOR)).decode()
PNG = "iVBOR" + "A" * 80_000
DRAW = "Draw a picture of a red fox in the snow."
BRIEF = json.dumps({"prompt": "A red fox", "shape": "square"})
PAINTER = {
    "provider": "mock",
    "tier": "standard",
    "output": ["image"],
    "price": {"input": 0, "output": 0, "image": 0.04},
}
OCR = '[routes.r]\nmodels = ["light"]\nocr = true\ncache_seconds = 600'


def vectors(embedding=VECTOR):
    return status(200, {"data": [{"embedding": embedding}], "usage": {"prompt_tokens": 4}})


def embed(user, name="vectors", given="Hello", **fields):
    return user.request("POST", "/v1/embeddings", {"model": name, "input": given} | fields)


@pytest.fixture
def gate(gate, provider):
    gate.configure(MORE_MODELS)
    for name in ("vectors", "small-vectors"):
        provider.always(vectors(), model=name)
    provider.always(status(200, {"created": 1, "data": [{"b64_json": PNG}]}), model="painter")
    return gate


@pytest.mark.parametrize("sent", [VECTOR, PACKED])
def test_vectors_come_in_the_form_that_was_asked_for(user, provider, sent):
    provider.always(vectors(sent), model="vectors")

    assert embed(user).json()["data"][0]["embedding"] == VECTOR
    assert embed(user, encoding_format="base64").json()["data"][0]["embedding"] == PACKED
    assert [row["cost_usd"] for row in user.rows()] == ["0.000008"] * 2


def test_bad_input_is_refused_by_name(user):
    for given in (None, [], [1.5], [["a"]], {}):
        assert embed(user, given=given).json()["error"]["param"] == "input"
    assert error_of(embed(user, "light")) == (400, "no_capable_model")


@pytest.mark.parametrize(("sent", "form"), [("A", "float"), (["a"], "base64"), (None, "float")])
def test_a_broken_vector_is_the_providers_error(user, provider, sent, form):
    provider.always(vectors(sent), model="vectors")
    assert error_of(embed(user, encoding_format=form)) == (502, "upstream_error")


@pytest.mark.parametrize("name", ["vectors", "search"])
def test_no_limit_plan_or_failure_changes_the_embedding_model(gate, user, provider, name):
    gate.change("PATCH", "/models/vectors", {"fallbacks": ["small-vectors"]})
    spent = gate.user({"window": "day", "usd": 0, "then": "downgrade", "to": "light"})

    assert error_of(embed(spent, name)) == (429, "insufficient_quota")
    assert error_of(embed(gate.user(max_tier="light"), name)) == (403, "model_not_allowed")
    provider.always(status(401), model="vectors")
    assert embed(user, name).status_code >= 502
    assert set(provider.models) == {"vectors"}


def test_auto_says_that_its_embedding_model_is_one_of_several(user):
    response = embed(user, "auto")
    assert chosen(response) == "small-vectors"
    assert warnings_of(response) == {"embedding_model_unnamed"}


def test_an_image_is_generated_and_billed(user, provider):
    assert user.openai.images.generate(prompt="A fox").data[0].b64_json == PNG
    assert provider.seen[0].path.endswith("/images/generations")
    assert [(row["task"], row["cost_usd"]) for row in user.rows()] == [("image_generation", "0.04")]


@both_ways
def test_a_chat_can_turn_to_a_picture_and_back(gate, user, provider, stream):
    session = {"x-tallygate-session": "s"}
    turns = [said("Hello!"), said("Hello there.", "assistant"), said(DRAW)]
    user.chat(turns[:1], headers=session)
    provider.next(answer("Not JSON."), answer(BRIEF))
    response = user.chat(turns, headers=session, stream=stream)

    picture = heard(response).text
    assert picture == f"![A red fox](data:image/png;base64,{PNG})"
    assert (chosen(response), provider.last["prompt"]) == ("painter", "A red fox")
    rows = gate.rows(request_id=response.headers["x-request-id"])
    assert [row["model"] for row in rows] == ["light", "light", "painter"]

    turns += [said(picture, "assistant"), said("Thanks!")]
    assert user.chat(turns, path="/v1/route").json()["model"] == "light"
    assert chosen(user.chat(turns, headers=session)) == "light"
    assert provider.last["messages"][3]["content"] == "![A red fox](picture)"


@pytest.fixture
def painters(gate, provider):
    """Routes of two image models, of which the first fails."""
    for name in ("gpt-image-1", "dall-e-3"):
        gate.change("PUT", f"/models/{name}", PAINTER)
    provider.always(status(200, {"data": [{"b64_json": PNG}]}))

    def painters(first, second):
        gate.change("PATCH", f"/models/{first}", {"price": {"image": 0.01}})
        gate.change("PUT", "/routes/r", {"models": ["light", first, second], "strategy": "task"})
        provider.always(status(404), model=first)

    return painters


@pytest.mark.parametrize(
    "sizes",
    [
        {"gpt-image-1": "1536x1024", "painter": None},
        {"painter": None, "gpt-image-1": "1536x1024"},
        {"gpt-image-1": "1536x1024", "dall-e-3": "1792x1024"},
    ],
)
def test_each_image_model_is_told_the_shape_in_its_own_terms(user, provider, painters, sizes):
    painters(*sizes)
    provider.next(answer(BRIEF.replace("square", "landscape")))

    assert chosen(user.chat(DRAW, "r")) == list(sizes)[1]
    for seen in provider.seen[1:]:
        assert seen.body.get("size") == sizes[seen.model]
        assert ("landscape" in seen.body["prompt"]) == (sizes[seen.model] is None)


def test_a_fallback_gets_its_own_size_for_the_clients(user, provider, painters):
    painters("gpt-image-1", "dall-e-3")
    body = {"model": "r", "prompt": "A fox", "size": "1024x1536"}
    response = user.request("POST", "/v1/images/generations", body)

    assert (provider.seen[0].body["size"], provider.last["size"]) == ("1024x1536", "1024x1792")
    assert warnings_of(response) == {"fallback", "parameter_changed"}
    user.request("POST", "/v1/images/generations", body | {"model": "dall-e-3"})
    assert provider.last["size"] == "1024x1536"


def test_a_picture_is_drawn_only_where_one_is_allowed_and_expected(gate, user, provider):
    gate.user(max_tier="light").chat(DRAW)
    user.chat(DRAW, "flagship")
    user.chat(DRAW, tools=TOOLS)
    assert len(provider.seen) == 3 and "painter" not in provider.models


def test_no_brief_is_paid_for_when_quota_would_refuse_the_picture(gate, provider):
    response = gate.user({"window": "day", "usd": 0.01}).chat(DRAW)
    assert error_of(response) == (429, "insufficient_quota") and not provider.seen


def test_an_image_in_a_models_own_text_stays_in_history(user, provider):
    turns = [said("A README?"), said("Use ![dot](data:image/png;base64,AAAA)", "assistant")]
    user.chat([*turns, said("Go on.")], "light")
    assert provider.last["messages"][:2] == turns


@pytest.mark.slow
def test_ocr_reads_a_rendered_image_for_a_model_that_cannot_see(gate, user, provider):
    pytest.importorskip("rapidocr")
    from PIL import Image, ImageDraw

    image, file = Image.new("RGB", (360, 300), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((20, 20), "Invoice 4821", "black", font_size=40)
    image.save(file, "PNG")
    url = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    turns = [said([{"type": "image_url", "image_url": {"url": url}}])]
    gate.configure(OCR)

    assert user.chat(turns, "r", path="/v1/route").json()["model"] == "light"
    assert heard(user.chat(turns, "r")).warnings == {"ocr_used"}
    assert "Invoice 4821" in str(provider.last["messages"]) and url not in str(provider.last)
    assert heard(user.chat(turns, "r")).warnings == {"ocr_used", "cache_hit"}
    assert user.chat([said([PICTURE])], "r").status_code == 400

    later = [said([PICTURE]), *turns, {"role": "assistant", "content": "Paid."}, said("Thanks.")]
    assert heard(user.chat(later, "r")).warnings == {"ocr_used", "content_dropped"}
    assert "Invoice 4821" in str(provider.last["messages"][1])


def test_ocr_is_opt_in_and_never_fetches_a_url(gate, user, provider):
    gate.configure(OCR)
    remote = {"type": "image_url", "image_url": {"url": f"{provider.url}/a.png"}}

    assert error_of(user.chat([said([PICTURE])], "light")) == (400, "no_capable_model")
    assert error_of(user.chat([said([remote])], "r")) == (400, "no_capable_model")
    assert not provider.seen
