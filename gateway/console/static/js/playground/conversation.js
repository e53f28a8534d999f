// A conversation through the gateway. It does not touch the DOM.

import { call, events, get, randomId, send } from "../lib/api.js";
import { decoded } from "../lib/navigation.js";

const SETTLING_MS = [50, 100, 200, 400, 800, 1600, 3200];

export class Conversation {
  trace = `playground-${randomId()}`;
  messages = [];
  #bill = { calls: 0, cost_usd: "0" };

  /** `settings` is { model, user, system, cap }. */
  #request({ model, user, system, cap }, messages, more) {
    const instructions = system ? [{ role: "system", content: system }] : [];
    return {
      query: { user },
      headers: { "x-tallygate-trace": this.trace },
      body: { model, messages: [...instructions, ...messages], max_tokens: cap, ...more },
    };
  }

  /** Yields the answer each time that it grows. Only an answered question joins the history. */
  async *ask(settings, question, signal) {
    const messages = [...this.messages, { role: "user", content: question }];
    const streamed = { stream: true, stream_options: { include_usage: true } };
    const request = this.#request(settings, messages, streamed);
    const response = await send("POST", "/chat/completions", { ...request, signal });
    const answer = answerFrom(response.headers);
    try {
      yield answer;
      for await (const event of events(response)) yield grow(answer, event);
    } finally {
      if (answer.text) this.messages = [...messages, { role: "assistant", content: answer.text }];
    }
  }

  /** From the ledger, which also has the answers that were stopped or broke off. */
  async cost() {
    [this.#bill] = (await get("/usage/summary", { trace_id: this.trace })).data;
    return this.#bill.cost_usd;
  }

  /** Waits for the row of a stopped call. One that had reached no provider never has a row. */
  async settled() {
    const { calls } = this.#bill;
    for (const pause of SETTLING_MS) {
      await new Promise((resume) => setTimeout(resume, pause));
      await this.cost();
      if (this.#bill.calls > calls) return;
    }
  }

  measure(settings) {
    return call("POST", "/count_tokens", this.#request(settings, this.messages));
  }

  async compact(settings) {
    const result = await call("POST", "/compact", this.#request(settings, this.messages));
    this.messages = result.messages.slice(settings.system ? 1 : 0);
    return result;
  }
}

function answerFrom(headers) {
  const header = (name) => decoded(headers.get(`x-tallygate-${name}`) ?? "");
  return {
    id: headers.get("x-request-id"),
    model: header("model"),
    task: header("task"),
    reason: header("reason"),
    downgradedFrom: header("downgraded-from"),
    warnings: header("warning").split(",").filter(Boolean),
    reasoning: "",
    text: "",
  };
}

function grow(answer, { error, choices, usage, tallygate }) {
  if (error) throw new Error(error.message);
  const { delta, finish_reason } = choices?.[0] ?? {};
  answer.reasoning += delta?.reasoning_content ?? "";
  answer.text += delta?.content ?? delta?.refusal ?? "";
  answer.warnings.push(...(tallygate?.warnings ?? []));
  answer.isCut ||= finish_reason === "length";
  // The ledger counts nano-dollars, so nine places give back its exact amount.
  if (usage) Object.assign(answer, { usage, cost: usage.cost?.toFixed(9) });
  return answer;
}
