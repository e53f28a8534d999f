// What was captured of a request: the conversation, and the exact body of each call.

import { h } from "../lib/dom.js";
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

const answerBlocks = (answer) =>
  answer && [
    block("reasoning", answer.reasoning),
    block("answer", answer.text),
    answer.tool_calls.map((call) => block(`call of ${call.name}`, call.arguments || "{}")),
  ];

const callBlocks = ({ step, model, outcome, path, request, answer }) =>
  folded(
    `Call ${step}, to ${model}: ${outcome}`,
    block(`sent to ${path}`, request ?? TOO_LARGE),
    answerBlocks(answer),
  );

export function captureCard(capture) {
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
    answerBlocks(answer),
    folded("The client's request", original),
    calls.map(callBlocks),
  ];
  return card("Capture", h("div.stack.tight", content));
}
