// One route: what each setting of its dial gives and costs.

import { curveChart } from "../charts/curve.js";
import { seriesClassAt } from "../charts/parts.js";
import { at, call, find, get, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, date, percent, plural, roundedUsd } from "../lib/format.js";
import { refresh, remember } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { edit, isFromFile, mayEdit } from "../setup/entries.js";
import { ROUTES } from "../setup/routes.js";
import { warningNotice } from "../setup/warnings.js";

const PROMPTS = 1000; // costs are shown for so many
const COST_TITLE = `Cost of ${count(PROMPTS)} prompts`;

const pointOf = ({ quality, cost_usd }) => ({ quality, cost: cost_usd * PROMPTS });

export async function routePage({ name, query }) {
  const read = send("GET", at`/routes/${name}`).catch(
    (error) => error.status !== 404 && Promise.reject(error),
  );
  const [response, fit] = await Promise.all([read, find(at`/fits/${name}`)]);
  const back = ui.linkButton("All routes", "routes");
  if (!response) {
    return [ui.heading(name, "", back), ui.empty("routes", "No such route", "It may be deleted.")];
  }
  const [entry, version] = [await response.json(), response.headers.get("etag")];
  const isWritable = mayEdit(ROUTES, entry);
  const body = ui.slot();
  const attributes = { value: query.prompt, maxlength: 2000, "aria-label": "A prompt of your own" };
  const prompt = h("input", {
    ...attributes,
    placeholder: "Try a prompt of your own. No model is called.",
  });
  const form = h(
    "form.inline",
    { onsubmit: ui.guarded(tryPrompt) },
    prompt,
    h("button.button", "Predict"),
  );

  async function curve() {
    try {
      const found = await get(at`/fits/${name}/curve`, { prompt: prompt.value.trim() });
      return curveCards(found, {
        entry,
        version,
        fit,
        isWritable,
        isTyped: prompt.value.trim() !== "",
      });
    } catch (error) {
      if (error.status !== 409) throw error;
      form.hidden = true;
      const why = "Only the strategy task chooses among its models by quality and cost.";
      return ui.empty("routes", "This route has no dial", why);
    }
  }

  function tryPrompt() {
    remember({ prompt: prompt.value.trim() });
    return body.show(curve);
  }

  await body.show(curve);
  const members = entry.models ? plural(entry.models.length, "model") : "every model";
  return [
    ui.heading(
      name,
      `A route over ${members}.`,
      back,
      ui.button(isWritable ? "Edit" : "View settings", () => edit(ROUTES, { name })),
    ),
    fit?.reason && ui.notice("warn", `Its fit is not in force: ${fit.reason}.`),
    entry.warnings?.map(warningNotice),
    form,
    body.element,
  ];
}

function curveCards(curve, route) {
  const singles = Object.entries(curve.models)
    .map(([name, point]) => ({ name, ...pointOf(point) }))
    .sort((a, b) => b.quality - a.quality)
    .map((single, rank) => ({ ...single, className: seriesClassAt(rank) }));
  const line = (name, className, steps) => steps && { name, className, points: steps.map(pointOf) };
  const lines = [
    line("this route", "series-ink", curve.steps),
    line("without its fit", "series-other", curve.unfitted),
  ].filter(Boolean);
  const label = "Quality against cost. The dial and the table of models give its figures.";
  const chart = curveChart({ label, lines, singles, costTitle: COST_TITLE, showCost: roundedUsd });
  const columns = [
    ["Model", ({ name }) => ui.link(name, "models", name), "wide"],
    ["Quality", ({ quality }) => quality.toFixed(3), "number"],
    [COST_TITLE, ({ cost }) => roundedUsd(cost), "number"],
  ];
  return [
    h(
      "div.grid",
      ui.card("Quality against cost", [chart.element, h("p.footnote", basisOf(curve, route))]),
      dialCard(curve, route, chart.mark),
    ),
    ui.card("Each model alone", table("Each model alone", columns, singles)),
  ];
}

function basisOf({ route, source, prompts }, { entry, fit, isTyped }) {
  const rules = entry.rules.length > 0 && " Its rules come first, and are left out here.";
  if (source === "measured") {
    const when = date(fit.created_at);
    const hasTable = Object.keys(entry.tasks ?? {}).length > 0;
    return [
      `Measured on ${plural(prompts, "prompt")} at the prices of ${when}, `,
      "each routed by a fit that had not seen it.",
      rules,
      hasTable && " Its table of tasks comes first, and is left out here.",
    ];
  }
  const what = isTyped ? "your prompt" : plural(prompts, "example prompt");
  const by = fit?.in_force ? "the route's fit" : "the models' scores";
  const command = h("code", `tallygate calibrate --route ${route}`);
  const advice = !isTyped && [" To measure it on your own prompts, run ", command, "."];
  const aim =
    !fit?.in_force && " Without a fit, the dial sets how good each answer must be, not the mean.";
  return [`Predicted for ${what}, from ${by} and today's prices.`, aim, rules, advice];
}

function dialCard({ route, quality, steps }, { entry, version, isWritable }, mark) {
  const last = steps.length - 1;
  const range = { type: "range", min: 0, max: 1, step: 1 / last, "aria-label": "Quality dial" };
  const dial = h("input.dial", { ...range, value: quality, oninput: show });
  const [figures, setting] = [h("div.stack.tight", { "aria-live": "polite" }), h("strong")];
  const saver = ui.button("Save the dial", save, "primary");
  const present = steps[Math.round(quality * last)];

  function show() {
    const place = Math.round(dial.value * last);
    const step = steps[place];
    const change = present.cost_usd && step.cost_usd / present.cost_usd - 1;
    const line = (label, value) => h("div.line", h("span.cut", { title: label }, label), value);
    const share = ([model, part]) => line(model, h("span", percent(part)));
    const shares = Object.entries(step.models).map(share);
    setting.textContent = step === present ? `${quality}, as set` : `${step.dial}, not saved`;
    saver.hidden = step === present;
    mark(place);
    fill(
      figures,
      line("Quality", h("strong", step.quality.toFixed(3))),
      line(COST_TITLE, h("strong", roundedUsd(pointOf(step).cost))),
      change !== 0 &&
        h("p.muted", `${percent(Math.abs(change))} ${change > 0 ? "more" : "less"} than now`),
      shares.length > 0 && [h("p.muted", "Who would answer"), shares],
    );
  }

  async function save() {
    const change = { body: { quality: +dial.value }, headers: { "if-match": version } };
    // If another has changed the route, the page then shows it as it now is.
    await call("PATCH", at`/routes/${route}`, change).finally(refresh);
    ui.toast(`The dial of ${route} is at ${dial.value}.`);
  }

  show();
  const notes = [
    entry.quality == null && "Until the route sets it, a plan's own quality applies. ",
    isFromFile(entry) && `To keep a setting, write quality in ${entry.origin}.`,
  ];
  const ends = h("div.line.muted", h("span", "Cheapest"), h("span", "Best"));
  const body = h("div.stack.tight", h("div", dial, ends), figures, isWritable && saver);
  return ui.card("Dial", [body, h("p.footnote", notes)], setting);
}
