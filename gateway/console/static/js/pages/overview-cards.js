// The overview's lists.

import { seriesClassAt } from "../charts/parts.js";
import { h } from "../lib/dom.js";
import { count, duration, plural } from "../lib/format.js";
import { table } from "../lib/table.js";
import { card, link, money, quiet, slot } from "../lib/widgets.js";
import { limitMeter } from "../setup/quota.js";
import { isUnwell, stateOf } from "./health.js";
import { shareBar } from "./spending.js";

export const MOST_LINES = 5;

/** A name that is too long for its line is cut, and whole on hover. */
const line = (name, label, value) =>
  h("div.line", h("span.cut", { title: name }, label), h("span", value));

function lines(items, lineOf, otherwise) {
  if (!items.length) return quiet(otherwise);
  const all = items.map(lineOf);
  const rest = all.splice(MOST_LINES);
  const folded = h("details", h("summary.muted", `${rest.length} more`), h("div.stack", rest));
  return h("div.stack.tight", all, rest.length > 0 && folded);
}

/** `spending` is a promise of the ranking. */
export function spendersCard(spending, span) {
  const body = slot(h("div.stack.spenders"));
  body.show(async () => {
    const { data, totals } = await spending;
    const spender = ({ name, cost_usd }) =>
      h(
        "div",
        line(name, link(name, "spending", null, { ...span, user: name }), money(cost_usd)),
        shareBar(cost_usd, totals.cost_usd),
      );
    return lines(data, spender, "Nothing was spent.");
  });
  return card("Who spent most", body.element, link("Everyone", "spending", null, span));
}

export function modelsCard({ models, totals, savings }, span) {
  function share({ name, requests, cost_usd }, rank) {
    const named = link(name, "spending", null, { ...span, model: name });
    const figures = [h("small.muted", plural(requests, "request")), " ", money(cost_usd)];
    return h(
      "div",
      line(name, named, figures),
      shareBar(cost_usd, totals.cost_usd, seriesClassAt(rank)),
    );
  }
  const baseline = h(
    "p.footnote",
    ["Routed requests cost ", money(savings.actual_usd), ", against ", money(savings.baseline_usd)],
    ` for ${savings.against}.`,
  );
  const body = [lines(models, share, "Nothing was spent."), +savings.baseline_usd > 0 && baseline];
  return card("Dearest models", body);
}

export function limitsCard({ near_limits }) {
  const near = (limit) => limitMeter(link(limit.user, "users", limit.user), limit);
  return card("Users near a limit", lines(near_limits, near, "Everyone has room."));
}

export function latencyCard({ latency }) {
  const rows = [
    ["First output", latency.first_output_ms],
    ["Whole request", latency.duration_ms],
    ["In the gateway", latency.overhead_ms],
  ];
  const column = (name) => [name, ([, times]) => duration(times[name]), "number"];
  const columns = [["Time", ([title]) => title], ...["p50", "p95", "p99"].map(column)];
  return card("Latency", table("Latency", columns, rows));
}

export function errorsCard({ errors }, span) {
  const error = ([code, times]) =>
    line(code, link(code, "requests", null, { q: code, ...span }), count(times));
  return card("Errors and refusals", lines(Object.entries(errors), error, "None in this span."));
}

export function healthCard({ data }) {
  const unwell = (each) =>
    h(
      "div",
      line(each.model, each.model, stateOf(each)),
      h("small.muted", `At ${each.provider}. ${each.reason}`),
    );
  const counted = (state) => count(data.filter((each) => each.state === state).length);
  const others = `${counted("healthy")} healthy, ${counted("untried")} not called yet.`;
  const body = [lines(data.filter(isUnwell), unwell, "None is failing."), h("p.footnote", others)];
  return card("Deployments now", body, link("Details", "health"));
}
