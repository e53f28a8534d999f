// What the transcript shows of a question and of an answer.

import { fill, h } from "../lib/dom.js";
import { count, duration, usd } from "../lib/format.js";
import { badge, link, notice } from "../lib/widgets.js";

export const questionTurn = (text) => h("article.question", { "aria-label": "You" }, text);

export function answerTurn() {
  const began = performance.now();
  const [route, thought, text, foot] = [h("header"), h("p"), h("p.said"), h("footer.muted")];
  const reasoning = h("details.reasoning", { open: true, hidden: true });
  fill(reasoning, h("summary", "Reasoning"), thought);
  const state = { "aria-label": "Answer", "aria-busy": "true" };
  const element = h("article.answer", state, route, reasoning, text, foot);
  let latest;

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
    text.textContent = answer.text;
  }

  function finish(error) {
    element.ariaBusy = null;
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
