// What the pages of an account share.

import { addDays, wallClock } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { date } from "../lib/format.js";
import { card, quiet } from "../lib/widgets.js";

/** A card around a paged table, or around the text `none` if there is no table. */
export function part(title, table, none, ...actions) {
  table?.classList.remove("card", "flush");
  return card(title, table ?? quiet(none), h("div.actions", actions));
}

/** `end` is the first day of the next period. */
export function daysOf({ start, end }) {
  const last = addDays(end, -1);
  return last > start ? `${date(start)} to ${date(last)}` : date(start);
}

/** The dates of a quota's period, whose ends are moments. */
export function datesOf({ start, end }) {
  const dateOf = (moment) => wallClock(moment).slice(0, 10);
  return { start: dateOf(start), end: dateOf(end) };
}
