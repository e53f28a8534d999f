// Sample requests for the demo, so that no page is empty.

import { call, entriesOf, may, randomId } from "../lib/api.js";
import { refresh } from "../lib/navigation.js";
import { button } from "../lib/widgets.js";

const QUESTIONS = [
  "Write a haiku about ledgers.",
  "Write a Python function that merges two sorted lists.",
  "Translate into German: your order has shipped.",
  "Prove that the square root of 2 is irrational.",
  "Why does this SQL transaction deadlock under concurrent load?",
  "Is this indemnity clause enforceable if our supplier is negligent?",
  "Summarize this: the meeting moved to Tuesday, and the budget was approved.",
];

// Each is the task and the message of one step of an agent.
const STEPS = [
  ["reasoning", "Plan how to find why the invoice test fails."],
  ["extract", "List the files that the traceback names."],
  ["code", "Fix the rounding in invoice.py."],
  ["summarize", "Summarize the change for the pull request."],
];

function send(user, messages, headers) {
  const body = { model: "auto", messages };
  return call("POST", "/chat/completions", { query: { user }, body, headers });
}

async function askAll(user) {
  for (const content of QUESTIONS) await send(user, [{ role: "user", content }]);
}

async function runAgent(user) {
  const messages = [];
  const trace = `fix-invoice-${randomId()}`;
  for (const [task, content] of STEPS) {
    messages.push({ role: "user", content });
    const headers = { "x-tallygate-trace": trace, "x-tallygate-task": task };
    messages.push((await send(user, messages, headers)).choices[0].message);
  }
}

async function sendSamples() {
  await Promise.all([askAll("ada"), askAll("linus"), runAgent("agent")]);
  refresh();
}

/** Offered only where every provider is the demo's, so that it can never cost money. */
export async function sampleButton() {
  if (!may("POST /chat/completions")) return null;
  const providers = await entriesOf("providers");
  const isSimulated = ({ base_url }) => base_url.endsWith("/simulated/v1");
  const isDemo = providers.length > 0 && providers.every(isSimulated);
  return isDemo && button("Send sample traffic", sendSamples, "primary");
}
