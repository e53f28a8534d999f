import { h } from "../lib/dom.js";
import { count, dayAndClock } from "../lib/format.js";
import { meter, money } from "../lib/widgets.js";
import { outcomeOf, periodOf, scopeOf } from "./limits.js";

/** How much of one limit is used, under a title. */
export function limitMeter(title, limit) {
  const { unit, spent, window, resets_at } = limit;
  const size = unit === "usd" ? money : count;
  const used = [size(spent), " of ", size(limit.limit), unit !== "usd" && ` ${unit}`];
  const scope = scopeOf(limit) && `Only use${scopeOf(limit)}, `;
  const outcome = "to" in limit ? outcomeOf(limit) : limit.then;
  const resets = resets_at && ` · resets ${dayAndClock(resets_at)}`;
  return h(
    "div",
    h("div.line", h("span", title), h("span", used)),
    meter(`Limit ${periodOf(window)}`, +limit.limit ? spent / limit.limit : 1),
    h("small.muted", scope, `${periodOf(window)}, then ${outcome}`, resets),
  );
}
