// What is wrong with the configuration: the gateway's warnings, and live checks of its models.

import { field } from "../forms/field.js";
import { decimal, select } from "../forms/inputs.js";
import { at, call, everyOf, get, may, send } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { count, plural, roundedUsd, sumUsd } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { catalogNotices } from "./notices.js";
import { warningNotice } from "./warnings.js";

const TONES = { ok: "good", repaired: "good", failed: "bad", undeclared: "warn" };
const STOPS = {
  budget: "The budget ran out",
  unreachable: "The gateway could not take more calls",
};

// A run costs money, so its reports outlast a visit to another page.
const reports = h("div.stack");
const progress = h("div", { role: "status" });
let running = null;

export async function doctorPage({ query }) {
  const loads = [catalogNotices(), get("/warnings"), everyOf("/models")];
  const [notices, dead, models] = await Promise.all(loads);
  const rest = dead.count - dead.data.length;
  const more = rest > 0 && h("p.muted", `And ${count(rest)} more.`);
  const settings = dead.count > 0 && h("div.stack.tight", dead.data.map(warningNotice), more);
  const names = models.map((model) => model.name);
  return [
    ui.heading("Doctor", "What may be wrong with the configuration, and what would mend it."),
    may("POST /models/{}/doctor") && names.length > 0 && checkCard(names, query.model),
    reports,
    ui.card(
      "Catalog and local servers",
      notices || ui.quiet("Nothing is retired, old or assumed."),
    ),
    ui.card("Settings without effect", settings || ui.quiet("None was found.")),
  ];
}

function checkCard(names, chosen) {
  const model = select(names.includes(chosen) ? chosen : undefined, names, "every model");
  const budget = field("Budget, in USD", decimal("1", { required: true }));
  model.element.addEventListener("change", () => remember({ model: model.read() }));

  async function estimate() {
    if (running) return ui.toast("Wait for the checks that are running.", "warn");
    const wanted = model.read() ? [model.read()] : names;
    const costs = [];
    try {
      for (const name of wanted)
        costs.push((await examine(name, budget.read(), true)).likely_cost_usd);
    } catch (error) {
      if (error.param !== "budget_usd") throw error;
      return budget.showError(error.message.replace("budget_usd: ", ""));
    }
    ask(wanted, sumUsd(costs), budget.read());
  }

  const about = "A few small calls show what each model can really do. They change no setting.";
  const form = h(
    "form.inline-form",
    { onsubmit: ui.guarded(estimate) },
    field("Model", model).element,
    budget.element,
    h("button.button.primary", "Check"),
  );
  return ui.card("Live checks", h("div.stack.tight", h("p.muted", about), form, progress));
}

const examine = (name, budget_usd, dry_run) =>
  call("POST", at`/models/${name}/doctor`, { body: { budget_usd }, query: { dry_run } });

function ask(names, likely, budget) {
  const cost = `This will likely cost ${roundedUsd(likely)}. It stops at ${roundedUsd(budget)}.`;
  openDialog("small", `Check ${plural(names.length, "model")}?`, (close) => {
    function start() {
      close();
      run(names, budget);
    }
    const buttons = [ui.button("Cancel", close, "safe"), ui.button("Run checks", start, "primary")];
    return [h("div.body", h("p", cost)), h("footer", buttons)];
  });
}

/** One model at a time, each with what the others have left of the budget. */
async function run(names, budget) {
  const spent = [];
  let [failed, stop] = [0, null];
  running = true;
  fill(reports);
  for (const [done, name] of names.entries()) {
    const left = sumUsd([(+budget).toFixed(9), ...spent.map((amount) => `-${amount}`)]);
    if (+left <= 0) stop ??= STOPS.budget;
    if (stop) break;
    const halt = ui.button("Stop after this one", () => (stop = "You stopped the run"), "small");
    const doing = h("p", `Checking ${name}, ${done + 1} of ${names.length}…`);
    fill(progress, ui.notice("plain", doing, done + 1 < names.length && halt));
    try {
      const found = await examine(name, left);
      const versions = new Map();
      reports.append(...found.models.map((each) => reportCard(each, versions)));
      spent.push(found.spent_usd, found.unbilled_usd);
      failed += found.failed;
      stop ??= STOPS[found.stopped];
    } catch (error) {
      stop = `The checks of ${name} ended with an error, and may have cost more (${error.message})`;
    }
  }
  const stopped = stop && `${stop}, so some checks may not have been made. `;
  const outcome = `${plural(failed, "check")} failed. The run cost up to ${roundedUsd(sumUsd(spent))}.`;
  fill(progress, ui.notice(failed || stop ? "warn" : "good", stopped, outcome));
  running = null;
}

function findingOf({ detail, change, verified, warnings }) {
  const pairs = Object.entries(change).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
  const codes = Object.keys(warnings);
  return [
    ui.withCode(detail),
    pairs.length > 0 &&
      h("div", verified ? "Passes with " : "Suggested: ", h("code", pairs.join(", "))),
    codes.length > 0 && h("div", h("small.muted", `Warnings: ${codes.join(", ")}`)),
  ];
}

const COLUMNS = [
  ["Check", ({ check, request_ids: [id] }) => (id ? ui.link(check, "requests", id) : check)],
  ["Result", ({ status }) => ui.status(status, TONES[status] ?? "plain")],
  ["What was seen", findingOf, "wide"],
];

function reportCard({ model, provider, checks, fixes, skipped, cost_usd }, versions) {
  const title = `${model} at ${provider}`;
  const found = checks.length
    ? table(`Checks of ${title}`, COLUMNS, checks)
    : ui.quiet(`Not checked: ${skipped ?? "the run stopped"}.`);
  const suggested = fixes.map((fix) => fixOf(fix, versions));
  return ui.card(title, h("div.stack.tight", found, suggested), ui.money(cost_usd));
}

/** `versions` are of the entries that were saved, since each deployment has a fix of its own. */
function fixOf({ kind, name, origin, version, patch, toml, command }, versions) {
  const action = h("div.actions");

  async function apply() {
    const path = at`/${kind}/${name}`;
    const headers = { "if-match": versions.get(path) ?? version };
    versions.set(path, (await send("PATCH", path, { body: patch, headers })).headers.get("etag"));
    fill(action, ui.notice("good", `Saved ${name}. Check it again to be sure.`));
  }

  return h(
    "div.stack.tight.passage",
    h("h3", command ? "Suggested change" : `Set this in ${origin}`),
    h("pre", { tabindex: 0 }, toml),
    command && fill(action, ui.button(`Apply to ${name}`, apply)),
  );
}
