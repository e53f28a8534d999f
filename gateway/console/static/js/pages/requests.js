import { field } from "../forms/field.js";
import { select, suggesting, text } from "../forms/inputs.js";
import { at, find, may, namesOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, usd } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import { pagedTable, table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { usersLike } from "../setup/searching.js";
import { rangeOf, spanControl, spanIn } from "./spans.js";

const TYPING_MS = 250;
const STATUSES = ["ok", "error", "refused", "cancelled", "interrupted"];
const PREVIEW = /\/(route|count_tokens|input_tokens)$/; // these call no model
const KINDS = ["downgraded", "captured"];

function modelOf({ requested_model: asked, model }) {
  if (!model) return asked && ui.clamped(asked, h("span.muted", asked));
  return ui.clamped(model, [asked !== model && h("span.muted", `${asked} → `), model]);
}

function notesOf({ downgraded_from, error, warnings, limit, task, path }) {
  const codes = Object.keys(warnings).map((code) => ui.badge(code));
  const downgrade = downgraded_from && ui.badge("downgraded", "warn");
  return [
    h(
      "div.badges",
      task && h("span.muted", task),
      PREVIEW.test(path) && ui.badge("preview"),
      error && ui.badge(error, "bad"),
      downgrade,
      codes,
    ),
    limit && h("small.muted", `at ${limit.text}`),
  ];
}

const COLUMNS = [
  ["When", (request) => ui.link(moment(request.started_at), "requests", request.request_id)],
  ["Status", (request) => ui.status(request.status)],
  ["User", ({ user }) => user && ui.clamped(user)],
  ["Model", modelOf],
  ["Task and notes", notesOf],
  ["Tokens", (request) => count(request.input_tokens + request.output_tokens), "number"],
  ["Time", (request) => duration(request.duration_ms), "number"],
  ["Cost", (request) => usd(request.cost_usd), "number"],
];

export async function requestsPage({ query }) {
  const models = await namesOf("models");
  const search = {
    type: "search",
    maxlength: 200,
    placeholder: "Id, user, model, error or reason",
  };
  const fields = Object.entries({
    q: field("Search", text(query.q, search)),
    user: field("User", suggesting(query.user, usersLike, { placeholder: "anyone" })),
    model: field("Model", select(query.model, models, "any")),
    status: field("Status", select(query.status, STATUSES, "any")),
    only: field("Only", select(query.only, KINDS, "all")),
    span: field("When", spanControl(spanIn(query), "any time")),
  });
  const results = ui.slot();
  let typing;

  function load() {
    clearTimeout(typing);
    const { span, ...others } = Object.fromEntries(fields.map(([key, each]) => [key, each.read()]));
    const filters = { ...others, ...span };
    if (form.isConnected) remember(filters);
    return results.show(() => listOf(filters));
  }

  function oninput() {
    clearTimeout(typing);
    typing = setTimeout(load, TYPING_MS);
  }

  const controls = fields.map(([, each]) => each.element);
  const form = h("div.filters", { role: "search", oninput }, controls);
  await load();
  const subtitle = "Which model each request got, why, and what it cost.";
  return [ui.heading("Requests", subtitle, ui.button("Refresh", load)), form, results.element];
}

async function listOf(filters) {
  const { only, span, from, to, ...query } = filters;
  if (KINDS.includes(only)) query[only] = true;
  const listed = await pagedTable("Requests", COLUMNS, "/requests", {
    ...query,
    ...rangeOf({ span, from, to }),
  });
  if (listed) return listed;
  // The ledger has requests that the history lacks, such as one that a crash ended.
  const billed = /^req_\w+$/.test(query.q) && (await find(at`/requests/${query.q}`));
  if (billed?.from_ledger) return h("div.card.flush", table("Requests", COLUMNS, [billed]));
  if (Object.values(filters).some(Boolean)) {
    return ui.empty(
      "requests",
      "No request matches",
      "Try fewer filters, or a longer span of time.",
    );
  }
  const emptyText = "Every request appears here, with the reason for its model.";
  const next = may("POST /chat/completions") && ui.linkButton("Send one", "playground");
  return ui.empty("requests", "No requests yet", emptyText, next);
}
