// One request: why it got its model, each attempt, and what it cost.

import { waterfall } from "../charts/waterfall.js";
import { at, find } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, plural, roundedUsd, usd } from "../lib/format.js";
import { table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { captureCard } from "./capture.js";
import { refusalNotice } from "./refusals.js";

const FROM_LEDGER =
  "This is rebuilt from the ledger, so it lacks the reasons and warnings. Either the gateway" +
  " stopped before it wrote the request's report, or the history no longer holds that.";

const tokens = (title, kind) => [title, (row) => count(row[`${kind}_tokens`]), "number"];

const LEDGER = [
  ["Model", (row) => h("div.named", row.model, row.estimated && ui.badge("estimated", "warn"))],
  ["Purpose", (row) => row.purpose, "wide"],
  tokens("Input", "input"),
  tokens("Cached", "cached"),
  tokens("Cache write", "cache_write"),
  tokens("Output", "output"),
  tokens("Reasoning", "reasoning"),
  ["Cache saved", (row) => usd(row.cache_savings_usd), "number"],
  ["You paid", (row) => usd(row.provider_cost_usd), "number"],
  ["Charged", (row) => usd(row.cost_usd), "number"],
];

const candidateColumns = (answered) => [
  ["Model", (row) => h("div.named", row.model, row.model === answered && ui.badge("answered"))],
  ["Predicted quality", (row) => row.quality.toFixed(2), "number"],
  ["Predicted cost", (row) => usd(row.cost_usd), "number"],
];

export async function requestPage({ name }) {
  const request = await find(at`/requests/${name}`);
  const back = ui.linkButton("All requests", "requests");
  if (!request) {
    const emptyText =
      "It may still be running, or be older than the history and the ledger rows that are kept.";
    return [ui.heading("Request", name, back), ui.empty("requests", "No such request", emptyText)];
  }
  const { attempts, candidates, ledger } = request;
  return [
    ui.heading("Request", [h("code", name), ` · ${moment(request.started_at)}`], back),
    request.from_ledger && ui.notice("plain", FROM_LEDGER),
    refusalNotice(request),
    headlines(request),
    h("div.grid.even", routingCard(request), callerCard(request), safeguardsCard(request)),
    candidates.length > 0 &&
      ui.card("Candidates", [
        table("Candidates", candidateColumns(request.model), candidates),
        h("p.footnote", comparison(request)),
      ]),
    ui.card(
      "Attempts",
      attempts.length ? waterfall("Attempts", attempts) : ui.quiet("No provider was called."),
    ),
    ledger.length > 0 && ui.card("Tokens and cost", table("Ledger rows", LEDGER, ledger)),
    captureCard(request),
  ];
}

function headlines(request) {
  const { input_tokens: input, output_tokens: output, first_output_ms: first } = request;
  const payer = request.own_key
    ? "on the user's own key"
    : plural(request.ledger.length, "billed call");
  const isKnown = !request.from_ledger;
  const delivery = request.stream ? "streamed" : "not streamed";
  return ui.stats(
    [
      "Status",
      ui.status(request.status),
      request.error ?? (isKnown && `HTTP ${request.http_status}`),
    ],
    ["Cost", usd(request.cost_usd), payer],
    ["Tokens", count(input + output), `${count(input)} in, ${count(output)} out`],
    ["Time", duration(request.duration_ms), first != null && `first output at ${duration(first)}`],
    ["In the gateway", duration(isKnown ? request.overhead_ms : null), isKnown && delivery],
  );
}

/** What the best model would have added, and what the next cheaper one would have lost. */
function comparison({ candidates, model }) {
  const chosen = candidates.find((each) => each.model === model);
  if (!chosen) return null;
  const gap = (other) => Math.abs(other.quality - chosen.quality).toFixed(2);
  const extra = (other) => roundedUsd(Math.abs(other.cost_usd - chosen.cost_usd));
  const [best] = candidates;
  const cheaper = candidates.find((each) => +each.cost_usd < +chosen.cost_usd);
  const isBest = best.quality <= chosen.quality;
  const cost = +best.cost_usd < +chosen.cost_usd ? "less" : "more";
  const sign = cheaper?.quality > chosen.quality ? "higher" : "lower";
  return [
    isBest
      ? `${model} had the best predicted quality of these. `
      : `${best.model} was predicted to score ${gap(best)} higher, for ${extra(best)} ${cost}. `,
    cheaper
      ? cheaper !== best &&
        `${cheaper.model} would have saved ${extra(cheaper)}, and scored ${gap(cheaper)} ${sign}.`
      : `None was cheaper than ${model}.`,
  ];
}

const routingCard = (request) =>
  ui.card(
    "Routing",
    ui.facts({
      "Asked for": request.requested_model,
      Task: request.task,
      "Downgraded from": request.downgraded_from && ui.badge(request.downgraded_from, "warn"),
      "Answered by": h("strong", request.model ?? "no model"),
      Why: request.reason,
      "Client was told": request.limit && request.refusal && ui.withCode(request.refusal),
    }),
  );

const callerCard = ({ user, plan, key_id, path, trace_id }) =>
  ui.card(
    "Caller",
    ui.facts({
      User: user && ui.link(user, "users", user),
      Plan: plan && ui.link(plan, "plans", plan),
      Key: key_id && h("code", key_id),
      Path: path && h("code", path),
      "Agent task": trace_id && ui.link(trace_id, "tasks", trace_id, { user }),
    }),
  );

function safeguardsCard({ warnings, from_ledger }) {
  if (from_ledger) return null;
  const warning = ([code, detail]) => h("div", ui.badge(code, "warn"), h("p.muted", detail));
  const notices = Object.entries(warnings).map(warning);
  const none = ui.quiet("Nothing had to be mended, cut or dropped.");
  return ui.card("Safeguards", notices.length ? h("div.stack.tight", notices) : none);
}
