// Fields and cells that several kinds of entry have.

import { commaList } from "../forms/inputs.js";
import { nameList } from "../forms/lists.js";
import { get, namesOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { usd } from "../lib/format.js";
import { badge } from "../lib/widgets.js";

export const TIMEOUTS = {
  "timeouts.connect": ["Connect"],
  "timeouts.first_output": ["First output", "Streams only."],
  "timeouts.idle": ["Silence", "Streams only."],
  "timeouts.total": ["Whole call"],
  "timeouts.unstreamed": ["Whole call, not streamed"],
};

export const SAFEGUARDS = {
  "safeguards.restore_reasoning": ["Restore dropped reasoning"],
  "safeguards.move_think_tags": ["Move think tags out of answers"],
  "safeguards.recover_calls": ["Recover calls written as text"],
  "safeguards.check_arguments": ["Check tool arguments"],
  "safeguards.mend_json": ["Mend JSON"],
  "safeguards.mend_streamed_json": ["Mend streamed JSON"],
  "safeguards.check_context": ["Check the context window"],
  "safeguards.add_breakpoints": ["Add cache breakpoints"],
  "safeguards.loops": ["When an agent loops"],
};

export const ALIASES = [
  "Aliases",
  "Other names for it, with commas. * matches any text.",
  commaList,
];

export const ADVANCED = {
  dialect: ["Dialect", "The API that it speaks."],
  quirks: ["Quirks", "How requests are fitted to it, as JSON."],
};

export const SERVICE = {
  quality: ["Quality", "From 0, the cheapest that may do, to 1, the best."],
  cache_seconds: ["Cache answers for", "Seconds. 0 is off."],
  capture: ["Capture requests and answers", "Kept encrypted, until they expire."],
};

/** Gives the control for the models and routes that a plan or a key is limited to. */
export async function modelList() {
  const [routes, models] = await Promise.all(["routes", "models"].map(namesOf));
  const names = [...new Set(["auto", ...routes, ...models])];
  return (value) => nameList(value, "model or route", names);
}

export const currencies = async () =>
  (await get("/exchange-rates")).data.map((each) => each.currency);

export const inCurrency = (amount, currency) =>
  currency && currency !== "USD" ? `${usd(amount).replace("$", "")} ${currency}` : usd(amount);

export const badges = (texts) =>
  h(
    "div.badges",
    texts.map((text) => badge(text)),
  );

export const tier = (name) => badge(name, `tier-${name}`);
