// Agent tasks: the requests that share a trace.

import { waterfall } from "../charts/waterfall.js";
import { at, find, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count, duration, moment, percent, plural, usd } from "../lib/format.js";
import { pagedTable } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { badges } from "../setup/common.js";
import { causeOf } from "./refusals.js";

const MOST_STEPS = 1000;

const COLUMNS = [
  ["Task", ({ trace_id, user }) => ui.link(trace_id, "tasks", trace_id, { user })],
  ["Began", (task) => moment(task.started_at)],
  ["User", (task) => task.user],
  ["Models", (task) => badges(task.models), "wide"],
  ["Calls", (task) => count(task.steps), "number"],
  ["Tokens", (task) => count(task.input_tokens + task.output_tokens), "number"],
  ["Time", (task) => duration(task.duration_ms), "number"],
  ["Cost", (task) => usd(task.cost_usd), "number"],
];

export async function tasksPage({ query }) {
  const emptyText = [
    "Send one ",
    h("code", "x-tallygate-trace"),
    " header with every call of a task.",
  ];
  const whose = query.user ? `Each task of ${query.user}` : "What each task cost";
  return [
    ui.heading("Agent tasks", `${whose}, step by step.`),
    (await pagedTable("Agent tasks", COLUMNS, "/traces", { user: query.user })) ??
      ui.empty("tasks", "No tasks yet", emptyText),
  ];
}

const stepOfRow = (row) => ({ ...row, outcome: row.status });

/** A request that has no ledger row: it was refused, it failed at once, or no model was needed. */
const stepOfRequest = (request) => ({
  ...request,
  model: request.model ?? request.requested_model ?? "no model",
  provider: request.attempts.at(-1)?.provider ?? "none",
  purpose: "answer",
  outcome: request.status,
  cause: request.status === "refused" ? causeOf(request) : null,
  error: request.attempts.at(-1)?.error ?? request.error,
});

/** The ledger's calls and the history's other requests, in order. */
function stepsOf(task, requests) {
  const rows = task?.steps ?? [];
  const billed = new Set(rows.map((row) => row.request_id));
  // Past the last row that was read, a billed request could not be told from the others.
  const isInView = (request) => !task?.next || request.started_at <= rows.at(-1).started_at;
  const others = requests.filter((each) => !billed.has(each.request_id) && isInView(each));
  const steps = [...rows.map(stepOfRow), ...others.map(stepOfRequest)];
  steps.sort((a, b) => a.started_at.localeCompare(b.started_at));
  const startOf = (step) => Date.parse(step.started_at);
  return steps.map((step) => ({ ...step, start_ms: startOf(step) - startOf(steps[0]) }));
}

export async function taskPage({ name, query: { user } }) {
  const [task, requests] = await Promise.all([
    find(at`/traces/${name}`, { user }),
    get("/requests", { trace_id: name, user, limit: MOST_STEPS }),
  ]);
  const top = ui.heading("Agent task", h("code", name), ui.linkButton("All tasks", "tasks"));
  const steps = stepsOf(task, requests.data);
  if (!steps.length) {
    return [top, ui.empty("tasks", "No such task", "No request that is kept has this trace.")];
  }
  const titleOf = (step) => [
    ui.link(step.model, "requests", step.request_id),
    h("span.muted", step.task),
    step.downgraded_from && ui.badge("downgraded", "warn"),
  ];
  const cut = `The first ${count(MOST_STEPS)} calls are drawn. Totals have them all.`;
  const older = `Steps with no call are drawn from its last ${count(MOST_STEPS)} requests.`;
  return [
    top,
    task && headlines(task, steps),
    task?.next && ui.notice("plain", cut),
    requests.next && ui.notice("plain", older),
    ui.card("Steps", waterfall("Steps", steps, titleOf)),
  ];
}

function headlines(task, steps) {
  const cached = `${percent(task.cached_tokens / task.input_tokens || 0)} from the cache`;
  const refused = steps.filter((step) => step.outcome === "refused").length;
  const reasoning = `${compact(task.reasoning_tokens)} of reasoning`;
  return ui.stats(
    ["Cost", usd(task.cost_usd), `you paid ${usd(task.provider_cost_usd)}`],
    ["Calls", count(task.calls), `${plural(task.downgrades, "downgrade")}, ${refused} refused`],
    ["Input tokens", compact(task.input_tokens), cached],
    ["Output tokens", compact(task.output_tokens), reasoning],
    ["Time", duration(task.duration_ms), `from ${moment(task.steps[0].started_at)}`],
  );
}
