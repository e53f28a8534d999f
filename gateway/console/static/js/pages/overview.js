import { download, get, may, namesOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, count, duration, percent, plural } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";
import { catalogNotices, isWarning } from "../setup/notices.js";
import * as cards from "./overview-cards.js";
import { requestsCard, spendCard } from "./overview-charts.js";
import { sampleButton } from "./samples.js";
import { describe, isOfDays, rangeOf, spanControl, spanIn } from "./spans.js";

export async function overviewPage({ query }) {
  const body = ui.slot();
  const control = spanControl(spanIn(query, "24h"));
  const subtitle = h("span");
  let by = query.by === "plan" ? "plan" : undefined;
  let shown; // the overview that is on the page, whose rows the export gives

  function splitBy(chosen) {
    by = chosen === "plan" ? chosen : undefined;
    remember({ ...control.read(), by });
  }

  function load() {
    const span = control.read();
    const asked = (shown = get("/overview", {
      ...rangeOf(span),
      bucket: isOfDays(span) ? "day" : null,
    }));
    subtitle.textContent = describe(span);
    return body.show(async () => report(await asked, span, { by, splitBy }));
  }

  async function exportRows() {
    const { since, until } = await shown;
    await download("/usage", { since, until, format: "csv" }, "usage.csv");
  }

  control.element.addEventListener("change", () => {
    splitBy(by);
    load();
  });
  const tools = [
    control.element,
    ui.button("Export CSV", exportRows),
    ui.iconButton("refresh", "Refresh", load),
  ];
  const [notices] = await Promise.all([catalogNotices(isWarning), load()]);
  return [ui.heading("Overview", subtitle, tools), notices, body.element];
}

async function report(overview, span, split) {
  const { since, until, totals } = overview;
  if (!totals.requests && !+totals.cost_usd) return firstSteps();
  const health = await get("/health/deployments", { limit: 1000 });
  // It reads a row for each user, so the rest of the page does not wait for it.
  const spending = get("/spending", { since, until, limit: cards.MOST_LINES });
  return [
    headlines(overview, spending),
    h("div.grid", spendCard(overview, split), cards.spendersCard(spending, span)),
    h("div.grid", requestsCard(overview), cards.errorsCard(overview, span)),
    h("div.grid.even", cards.modelsCard(overview, span), cards.limitsCard(overview)),
    h("div.grid.even", cards.latencyCard(overview), cards.healthCard(health)),
  ];
}

function headlines({ totals, savings, latency }, spending) {
  const { requests, downgrades, errors, refused } = totals;
  const tokens = totals.input_tokens + totals.output_tokens;
  const saved = +savings.baseline_usd
    ? `an estimated ${percent(savings.usd / savings.baseline_usd)} against the top tier`
    : "nothing was routed";
  const [cacheSaved, cacheNote] = [h("span", "…"), h("span")];
  spending.then(
    ({ totals: sums }) => {
      cacheSaved.replaceChildren(ui.money(sums.cache_savings_usd));
      cacheNote.textContent = `${percent(sums.cache_hit_rate)} of input was cached`;
    },
    () => cacheSaved.replaceChildren("–"), // the card of spenders shows the error
  );
  const others = `${count(errors)} failed, ${count(refused)} refused`;
  return ui.stats(
    ["Spend", ui.money(totals.cost_usd), ["you paid ", ui.money(totals.provider_cost_usd)]],
    ["Saved by routing", ui.money(savings.usd), saved],
    ["Saved by caching", cacheSaved, cacheNote],
    ["Requests", count(requests), `${compact(tokens)} tokens, ${plural(downgrades, "downgrade")}`],
    ["Errors", percent(errors / requests || 0), others],
    ["Median time", duration(latency.duration_ms.p50), `p95 ${duration(latency.duration_ms.p95)}`],
  );
}

async function firstSteps() {
  if (!(await namesOf("models")).length) {
    const emptyText = "Add a provider and its models. Spend, savings and latency then appear here.";
    return ui.empty(
      "providers",
      "Nothing to route to yet",
      emptyText,
      ui.linkButton("Get started", "start"),
    );
  }
  const base = h("code", new URL("../v1", location).href);
  return ui.empty(
    "overview",
    "No requests in this span",
    ["Point any OpenAI client at ", base, " with a user's key, and ask for the model auto."],
    await sampleButton(),
    may("POST /chat/completions") && ui.linkButton("Open the playground", "playground"),
    ui.linkButton("Make a key", "keys"),
  );
}
