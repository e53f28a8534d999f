// Spans of time. Every page reads one from its address in the same way, so their figures agree.
//
// An address has `span`, or the dates `from` and `to`, both of which are included.

import { addDays, now, today, wallClock, zone } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { date, dayAndClock } from "../lib/format.js";

export const SPANS = {
  "1h": "Last hour",
  "24h": "Last 24 hours",
  today: "Today",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
  month: "This month",
  "last-month": "Last month",
};

const DATES = "dates";

const isDate = (text) => /^[12]\d{3}-\d\d-\d\d$/.test(text) && !Number.isNaN(Date.parse(text));
const firstOf = (day) => `${day.slice(0, 8)}01`;

/** Hours ago, back to a whole minute or hour of the gateway's clock, as the overview counts. */
function hoursAgo(hours, step) {
  const seconds = Math.floor(now() / 1000) - hours * 3600;
  const [, minute, second] = wallClock(seconds * 1000).split(":");
  return seconds - ((minute * 60 + +second) % step);
}

const RANGES = {
  "1h": () => ({ since: hoursAgo(1, 60) }),
  "24h": () => ({ since: hoursAgo(24, 3600) }),
  today: () => ({ since: today() }),
  "7d": () => ({ since: addDays(today(), -6) }),
  "30d": () => ({ since: addDays(today(), -29) }),
  month: () => ({ since: firstOf(today()) }),
  "last-month": () => ({ since: firstOf(addDays(firstOf(today()), -1)), until: firstOf(today()) }),
};

/** The part of an address that names a span. */
export function spanIn({ span, from, to }, otherwise) {
  if (isDate(from) && isDate(to)) return from <= to ? { from, to } : { from: to, to: from };
  return { span: Object.hasOwn(SPANS, span) ? span : otherwise };
}

/** The API's `since` and `until`. The gateway reads a date in its own zone. */
export const rangeOf = ({ span, from, to }) =>
  from ? { since: from, until: addDays(to, 1) } : (RANGES[span]?.() ?? {});

export const isOfDays = ({ span, from, to }) =>
  from ? from !== to : !["1h", "24h", "today"].includes(span);

export function describe(chosen) {
  const { since, until } = rangeOf(chosen);
  const first = isDate(since) ? date(since) : dayAndClock(since * 1000);
  const last = until ? date(addDays(until, -1)) : "now";
  return `${first === last ? first : `${first} to ${last}`}, in ${zone()} time.`;
}

/** A control, whose `read` gives what `spanIn` does. `blank` labels the choice of no span. */
export function spanControl(chosen, blank) {
  const choices = { ...(blank && { "": blank }), ...SPANS, [DATES]: "Choose dates" };
  const selected = chosen.from ? DATES : (chosen.span ?? "");
  const option = ([value, text]) => h("option", { value, selected: value === selected }, text);
  const menu = h("select", { "aria-label": "Span of time" }, Object.entries(choices).map(option));
  const dateInput = (label, value) => h("input", { type: "date", "aria-label": label, value });
  const from = dateInput("First day", chosen.from ?? addDays(today(), -6));
  const to = dateInput("Last day", chosen.to ?? today());
  const showDates = () => (from.hidden = to.hidden = menu.value !== DATES);
  menu.addEventListener("input", showDates);
  showDates();

  function read() {
    const asked = menu.value === DATES ? { from: from.value, to: to.value } : { span: menu.value };
    const found = spanIn(asked);
    // While a date is half typed, the span stays as it was.
    if (found.from || menu.value !== DATES) chosen = found;
    return chosen;
  }
  return { element: h("div.span", menu, from, to), read };
}
