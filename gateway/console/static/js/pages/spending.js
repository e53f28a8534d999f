// Who spent most, and on what.

import { download, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count, percent, plural } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import { tableOfPages } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { describe, rangeOf, spanControl, spanIn } from "./spans.js";

const MOST_ROWS = 100; // in one page, since the API names the models of no more users
const GROUPS = {
  user: "User",
  model: "Model",
  provider: "Provider",
  plan: "Plan",
  key: "Key",
  task: "Task",
  tag: "Tag",
};

export function shareBar(part, whole, className = "series-0") {
  const width = `${Math.min(Math.max(part / whole || 0, 0), 1) * 100}%`;
  return h("div.meter", h("div", { class: className, style: { width } }));
}

export async function spendingPage({ query }) {
  const only = { user: query.user, model: query.model };
  const usual = query.user ? "model" : "user";
  let by = Object.hasOwn(GROUPS, query.by) ? query.by : usual;
  let asked;
  const control = spanControl(spanIn(query, "month"));
  const [body, subtitle] = [ui.slot(), h("span")];

  function load() {
    const span = control.read();
    asked = { ...rangeOf(span), ...only, by };
    subtitle.textContent = describe(span);
    return body.show(() => ranking(asked, span, only));
  }

  function change(chosen = by) {
    by = chosen;
    remember({ ...control.read(), ...only, by: by === usual ? null : by });
    load();
  }

  const exportRows = () => download("/spending", { ...asked, format: "csv" }, "spending.csv");
  control.element.addEventListener("change", () => change());
  await load();
  return [
    ui.heading("Spending", subtitle, control.element, ui.button("Export CSV", exportRows)),
    ui.segments("Rank by", GROUPS, by, change),
    body.element,
  ];
}

/** Fixes `asked.until` at the first answer's, so that later pages and the export agree with it. */
async function ranking(asked, span, only) {
  let first;
  async function read({ limit, after }) {
    const page = await get("/spending", { ...asked, after, limit: Math.min(limit, MOST_ROWS) });
    asked.until = page.until;
    first ??= page;
    return page;
  }
  const columns = columnsOf(asked.by, { ...span, ...only }, () => first.totals.cost_usd);
  const listed = await tableOfPages(`Spend by ${asked.by}`, columns, read);
  return [
    filters(span, only),
    headlines(first, asked.by),
    listed && asked.by === "tag" && h("p.muted", "A request counts under each of its tags."),
    listed ?? ui.empty("spending", "Nothing was spent", "Try a longer span of time."),
  ];
}

function filters(span, { user, model }) {
  if (!user && !model) return null;
  const whose = user && [" by ", ui.link(user, "users", user)];
  return h(
    "div.actions",
    h(
      "p.long",
      "Only what was spent",
      whose,
      model && [" on ", ui.link(model, "models", model)],
      ".",
    ),
    ui.linkButton("These requests", "requests", null, { ...span, user, model }),
    ui.linkButton("Show everything", "spending", null, span),
  );
}

function headlines({ totals, count: groups }, by) {
  const { input_tokens: input, output_tokens: output } = totals;
  const cached = `${percent(totals.cache_hit_rate)} of input was cached`;
  return ui.stats(
    ["Spend", ui.money(totals.cost_usd), plural(groups, by)],
    ["You paid", ui.money(totals.provider_cost_usd), "to providers"],
    ["Saved by caching", ui.money(totals.cache_savings_usd), cached],
    ["Billed requests", count(totals.requests), plural(totals.downgrades, "downgrade")],
    ["Tokens", compact(input + output), `${compact(input)} in, ${compact(output)} out`],
  );
}

function columnsOf(by, view, total) {
  function named({ name }) {
    if (name == null) return h("span.muted", "none");
    if (by === "task" || by === "tag") return name;
    if (by === "key") return ui.link(name, "keys", null, { q: name });
    if (by === "provider" || by === "plan") return ui.link(name, `${by}s`, name);
    const narrower = { ...view, [by]: name };
    const isLast = narrower.user && narrower.model;
    return ui.link(name, isLast ? "requests" : "spending", null, narrower);
  }
  const part = ({ model, cost_usd }) =>
    h("div.line", h("span.cut", { title: model }, model), ui.money(cost_usd));
  const share = ({ cost_usd }) => [percent(cost_usd / total() || 0), shareBar(cost_usd, total())];
  const hasParts = by === "user" && !view.model;
  return [
    [GROUPS[by], named, hasParts ? null : "wide"],
    ["Cost", (each) => h("strong", ui.money(each.cost_usd)), "number"],
    ["Share", share, "number share"],
    hasParts && ["Mostly on", (each) => h("div.parts", each.models.map(part))],
    ["Requests", (each) => count(each.requests), "number"],
    ["Tokens", (each) => compact(each.input_tokens + each.output_tokens), "number"],
    ["You paid", (each) => ui.money(each.provider_cost_usd), "number"],
  ].filter(Boolean);
}
