// What was captured of a request: the conversation, and the exact body of each call.

import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { card, quiet } from "../lib/widgets.js";

const TOO_LARGE = "It was too large to keep.";

const pretty = (value) => JSON.stringify(value, null, 2);

const block = (label, text) =>
  text && h("div.passage", h("h3", label), h("pre", { tabindex: 0 }, text));

const folded = (title, ...content) =>
  h("details", h("summary", title), h("div.stack.tight", content));

function messageBlock(message) {
  const { role, content, ...rest } = message ?? {};
  const isPlain = typeof content === "string" && !Object.keys(rest).length;
  return block(String(role), isPlain ? content : pretty({ content, ...rest }));
}

const drawn = (label, text) => text && h("div.passage", h("h3", label), markdown(text));

/** A call's own answer is shown as it was written, since that is what the calls are kept for. */
const answerBlocks = (answer, textBlock = block) =>
  answer && [
    block("reasoning", answer.reasoning),
    textBlock("answer", answer.text),
    answer.tool_calls.map((call) => block(`call of ${call.name}`, call.arguments || "{}")),
  ];

const callBlocks = ({ step, model, outcome, path, request, answer }) =>
  folded(
    `Call ${step}, to ${model}: ${outcome}`,
    block(`sent to ${path}`, request ?? TOO_LARGE),
    answerBlocks(answer),
  );

export function captureCard({ capture, captured }) {
  if (captured && !capture) return card("Capture", quiet("Only an admin can read it."));
  if (!capture) {
    return card(
      "Capture",
      quiet("No text was kept. Capture can be switched on for a plan or a route."),
    );
  }
  const { body, headers, answer, calls } = capture;
  const original = [
    block("headers", pretty(headers)),
    block("body", body ? pretty(body) : TOO_LARGE),
  ];
  const content = [
    Array.isArray(body?.messages) && body.messages.map(messageBlock),
    answerBlocks(answer, drawn),
    answer?.text && folded("The answer as it was written", block("text", answer.text)),
    folded("The client's request", original),
    calls.map(callBlocks),
  ];
  return card("Capture", h("div.stack.tight", content));
}
