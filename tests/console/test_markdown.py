"""The console's Markdown, drawn by the browser."""

from random import Random

import pytest

DRAW = """async texts => {
    const { markdown } = await import("/console/js/lib/markdown.js");
    return texts.map(markdown).map(made => ({
        html: made.innerHTML,
        text: made.textContent,
        tags: [...made.querySelectorAll("*")].map(each => each.localName),
        links: [...made.querySelectorAll("a")].map(each => each.protocol),
    }));
}"""
TAGS = {
    *("p", "div", "pre", "code", "em", "strong", "s", "a", "small", "hr", "blockquote"),
    *("ul", "ol", "li", "table", "thead", "tbody", "tr", "th", "td"),
}


@pytest.fixture(scope="module")
def draw(page, shared_gateway):
    page.goto(f"{shared_gateway.url}/console/")
    return lambda *texts: page.evaluate(DRAW, texts)


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a *b* c** ~~d~~", "<p><strong>a <em>b</em> c</strong> <s>d</s></p>"),
        ("max_output_tokens, 2*3*4 and a * b", "<p>max_output_tokens, 2*3*4 and a * b</p>"),
        ("`*a*` ``b`c`` \\*d\\* `e", "<p><code>*a*</code> <code>b`c</code> *d* `e</p>"),
        ("**not closed", "<p>**not closed</p>"),
        ("```js\n# a\n\n  b", '<pre tabindex="0"><code># a\n\n  b</code></pre>'),
        (
            "3. a\n   - b\n\n4. c",
            '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>',
        ),
        ("> a\r\n> b\r\n---", "<blockquote><p>a\nb</p></blockquote><hr>"),
        ("[a](javascript:b) <i>", "<p>[a](javascript:b) &lt;i&gt;</p>"),
    ],
)
def test_what_is_drawn(draw, text, html):
    assert draw(text)[0]["html"] == html


def test_a_link_shows_the_host_that_it_really_goes_to(draw):
    [drawn] = draw("[bank.example](https://bank.example@other.example/a_(b))")

    assert drawn["text"] == "bank.example (other.example)"


def test_any_text_keeps_its_words_and_makes_only_harmless_elements(draw):
    marks = [*"*_`~|[]()!<>#\\ \n", "\n", "\n- ", "\n1. ", "\n> ", "\n```\n", "\n|-|-|\n", "**"]
    marks += ["<img src=x>", "](javascript:x)", "](https://example.com)", "\n# ", "\n  "]
    rng = Random(7)
    words = [[f"w{at}w" for at in range(rng.randrange(1, 30))] for _ in range(400)]
    texts = [
        "".join(rng.choice(marks) + word + rng.choice(marks) for word in each) for each in words
    ]

    for text, each, drawn in zip(texts, words, draw(*texts), strict=True):
        assert set(drawn["tags"]) <= TAGS and set(drawn["links"]) <= {"https:"}, text
        assert [word for word in each if word not in drawn["text"]] == [], text


@pytest.mark.parametrize("part", ["> ", "- ", "*a ", "[", "[a](", "`", "|", " ", "a|\n-|\n", "#"])
def test_a_very_long_or_deep_answer_is_drawn(draw, part):
    [drawn] = draw(part * (100_000 // len(part)) + "\n\nThe end.")

    assert drawn["text"].endswith("The end.")
