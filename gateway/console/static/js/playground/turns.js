// What the transcript shows of a question and of an answer.

import { fill, h } from "../lib/dom.js";
import { count, duration, usd } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { badge, link, notice } from "../lib/widgets.js";

const REDRAW_MS = 80; // all of an answer is drawn again as it grows, so not for every chunk

export const questionTurn = (text) => h("article.question", { "aria-label": "You" }, text);

/** `following` makes a change, and keeps the end of the transcript in view. */
export function answerTurn(following) {
  const began = performance.now();
  const [route, thought, text, foot] = [h("header"), h("p"), h("div.said"), h("footer.muted")];
  const reasoning = h("details.reasoning", { open: true, hidden: true });
  fill(reasoning, h("summary", "Reasoning"), thought);
  const state = { "aria-label": "Answer", "aria-busy": "true" };
  const element = h("article.answer", state, route, reasoning, text, foot);
  let latest, drawing;

  function drawText() {
    clearTimeout(drawing);
    drawing = null;
    fill(text, latest?.text && markdown(latest.text));
  }

  function update(answer) {
    latest = answer;
    fill(
      route,
      h("strong", answer.model),
      answer.task && badge(answer.task),
      answer.downgradedFrom && badge(`downgraded from ${answer.downgradedFrom}`, "warn"),
      answer.warnings.map((code) => badge(code, "warn")),
      h("p.muted", answer.reason),
    );
    reasoning.hidden = !answer.reasoning;
    thought.textContent = answer.reasoning;
    drawing ??= setTimeout(() => following(drawText), REDRAW_MS);
  }

  function finish(error) {
    element.ariaBusy = null;
    drawText();
    if (error?.name === "AbortError")
      foot.before(notice("plain", "Stopped. What it used is still billed."));
    else if (error) foot.before(notice("bad", error.message));
    if (!latest) return;
    const { id, cost, usage, isCut } = latest;
    fill(
      foot,
      cost && h("strong", usd(cost)),
      usage && h("span", `${count(usage.prompt_tokens)} in, ${count(usage.completion_tokens)} out`),
      h("span", duration(performance.now() - began)),
      isCut && h("span", "cut at the output cap"),
      link("Details", "requests", id),
    );
  }

  return { element, update, finish };
}
