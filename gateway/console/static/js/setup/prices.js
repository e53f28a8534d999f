// A model's price in a list and in a form. `pricing` is the API's, of a model or of a deployment.

import * as inputs from "../forms/inputs.js";
import { list, mapping, record } from "../forms/lists.js";
import { changes, merged } from "../forms/patch.js";
import { h } from "../lib/dom.js";
import { compact, date } from "../lib/format.js";
import { notice } from "../lib/widgets.js";
import { inCurrency } from "./common.js";

const WEEK = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const SCHEDULES = ["off_peak", "long", "changes"];
const UNPINNABLE = [...SCHEDULES, "service_tiers", "currency"];
const PER_UNIT = {
  minute: "a minute",
  search: "a search",
  image: "an image",
  character: "per million characters",
};

const isWhole = (price) => price.input != null && price.output != null;

/**
 * The price to store when `patch` is made to the one that was shown. A price with input and output
 * replaces the catalog's, and one rate alone holds at every hour. So where either would lose a rate
 * that was not touched, all that was shown is stored.
 */
export function priceAfter({ own, in_force: shown }, patch) {
  const [partial, whole] = [merged(own, patch), merged(shown, patch)];
  if (whole.off_peak && !whole.off_peak.factor && !whole.off_peak.peak_hours) delete whole.off_peak;
  if (isWhole(own)) return whole;
  const varies = SCHEDULES.some((key) => shown[key]);
  const isFirstRate = !Object.keys(own).length && Object.keys(partial).length > 0;
  const needsAll =
    isWhole(partial) || UNPINNABLE.some((key) => key in patch) || (varies && isFirstRate);
  return needsAll ? { input: shown.input, output: shown.output, ...whole } : partial;
}

export const pricePatch = (pricing, patch) => changes(pricing.own, priceAfter(pricing, patch));

/** One rate as it is charged now, over the other that it has at times. */
export function rateCell({ now, in_force: price, own, follows_catalog }, rate) {
  const money = (value) => inCurrency(value, price.currency);
  const { long = [], changes: later = [] } = price;
  const isPinned = follows_catalog && own[rate] != null; // it then holds at every hour
  const off_peak = !isPinned && price.off_peak;
  const next = later.find((change) => change[rate] != null);
  const longer = long.find((step) => step[rate] != null);
  const unit = rate === "output" && Object.keys(PER_UNIT).find((key) => +now[key] && !+now.output);
  const notes = [
    off_peak && +now[rate] !== +price[rate] && `${money(price[rate])} at peak`,
    off_peak && +now[rate] === +price[rate] && `× ${off_peak.factor} off-peak`,
    longer && `${money(longer[rate])} over ${compact(longer.above)}`,
    next && `${money(next[rate])} from ${date(next.starts)}`,
    unit && `${money(now[unit])} ${PER_UNIT[unit]}`,
  ];
  return [money(now[rate]), notes.map((note) => note && h("div", h("small.muted", note)))];
}

function summary({ now, in_force: price, own, follows_catalog, in_catalog }) {
  const [input, output] = [now.input, now.output].map((rate) => inCurrency(rate, price.currency));
  const isOffPeak = +now.input !== +price.input || +now.output !== +price.output;
  const pinned = Object.keys(own).join(", ").replaceAll("_", " ");
  const source = follows_catalog
    ? `It follows the catalog${pinned && `, but for your ${pinned}`}. Once you set both input and output, or change a price that has a schedule, all that you see here becomes your own price.`
    : "This is your own price, which the catalog does not change.";
  const charged = `A million tokens now cost ${input} in and ${output} out${isOffPeak ? ", off-peak" : ""}. `;
  const next = price.changes?.[0];
  const later = next && `It changes on ${date(next.starts)}: see the schedule below. `;
  return notice("plain", charged, later, in_catalog && source);
}

const rates = (old) => ({
  input: ["Input price", inputs.decimal(old.input)],
  cached_input: ["Cached price", inputs.decimal(old.cached_input)],
  output: ["Output price", inputs.decimal(old.output)],
});

const longRow = (old = {}) =>
  record({ above: ["Above, in tokens", inputs.number(old.above)], ...rates(old) }, old);

const changeRow = (old = {}) =>
  record({ starts: ["From", inputs.day(old.starts)], ...rates(old) }, old);

const tierRow = (name, factor) => ({
  key: ["Service tier", inputs.text(name)],
  value: ["Factor", inputs.decimal(factor)],
});

export const mainRates = (pricing, codes) => ({
  summary: pricing && summary(pricing),
  "price.input": ["Input", "Write 0 for a free model."],
  "price.output": ["Output"],
  "price.cached_input": ["Cached input", "As input, if blank."],
  "price.cache_write": ["Cache write", "As input, if blank."],
  ...(codes.length > 0 && {
    "price.currency": ["Currency", "Of every rate.", (code) => inputs.select(code, codes, "USD")],
  }),
});

export const OTHER_RATES = {
  "price.reasoning": ["Reasoning", "As output, if blank."],
  "price.cache_write_1h": ["Cache write for an hour"],
  "price.cache_write_12h": ["Cache write for 12 hours"],
  "price.audio_input": ["Audio input"],
  "price.audio_output": ["Audio output"],
  "price.image": ["Each image drawn", "For one."],
  "price.image_input": ["Image to edit", "As input, if blank."],
  "price.search": ["Each hosted search or rerank", "For one."],
  "price.minute": ["Each minute transcribed", "For one."],
  "price.character": ["Characters spoken", "Per million."],
};

export const SCHEDULE = {
  "price.off_peak.factor": ["Off-peak factor", "Outside peak hours, token rates are times this."],
  "price.off_peak.peak_hours": ["Peak hours", "In UTC, as 06:00-10:00, with commas."],
  "price.off_peak.peak_days": ["Peak days", "", (days) => inputs.checkboxes(days ?? WEEK, WEEK)],
  "price.off_peak.holidays": ["Holidays", "Off-peak all day. As 2027-01-01, with commas."],
  "price.long": [
    "Long prompts",
    "Every token of a longer prompt's call has these rates.",
    (steps) => list(steps, "length", longRow),
  ],
  "price.changes": [
    "Later changes",
    "From midnight UTC of that day, these replace the rates above.",
    (later) => list(later, "change", changeRow),
  ],
  "price.service_tiers": ["Service tiers", "", (tiers) => mapping(tiers, "service tier", tierRow)],
};

/** The rates of a deployment's row, and what they make of its price. */
export function deploymentRates(pricing) {
  const own = pricing?.own ?? {};
  const parts = rates(own);
  for (const [key, [, { element }]] of Object.entries(parts)) {
    element.placeholder = pricing?.in_force[key] ?? "";
  }

  /** What was shown is the price of one place, so a row that moved keeps only what was written. */
  function priceOf(read, hasMoved) {
    const pick = (from) => Object.fromEntries(Object.keys(parts).map((key) => [key, from[key]]));
    const patch = changes(pick(own), pick(read));
    const isCleared = Object.keys(patch).length > 0 && read.input == null && read.output == null;
    if (isCleared && isWhole(own)) return undefined;
    const isPlain = !pricing || hasMoved || !Object.keys(patch).length || isWhole(own);
    const price = isPlain ? merged(own, patch) : priceAfter(pricing, patch);
    return Object.keys(price).length ? price : undefined;
  }
  return { parts, priceOf };
}
