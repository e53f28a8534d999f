// The limits of a quota, as meters and as sentences. The portal shows them too.

import { h } from "../lib/dom.js";
import { count, dayAndClock, plural, roundedUsd } from "../lib/format.js";
import { meter, money, notice } from "../lib/widgets.js";
import { inCurrency } from "./common.js";
import { outcomeOf, periodOf, scopeOf } from "./limits.js";

/** One of a limit's figures, without a count's unit. It is in the plan's currency if written so. */
function figure(limit, name) {
  const { unit, in_currency: foreign } = limit;
  if (!foreign) return unit === "usd" ? money(limit[name]) : count(limit[name]);
  const exact = inCurrency(foreign[name], foreign.currency);
  return h(
    "span",
    { title: exact },
    roundedUsd(foreign[name]).replace("$", ""),
    ` ${foreign.currency}`,
  );
}

const sized = (value, unit) => (unit === "usd" ? money(value) : plural(value, unit.slice(0, -1)));

const withUnit = (limit, name) =>
  limit.in_currency ? figure(limit, name) : sized(limit[name], limit.unit);

const hasPacks = (limit) => +limit.in_packs > 0;

const isUsedUp = (limit) => +limit.remaining === 0 && !hasPacks(limit);

function resetOf({ window, resets_at }) {
  if (window === "trace") return "each new task starts afresh";
  return resets_at ? `resets ${dayAndClock(resets_at)}` : "never resets";
}

/** How much of one limit is used, under a title. `stopped` says what it did to a request. */
export function limitMeter(title, limit, stopped) {
  const { unit, spent, window } = limit;
  const used = [figure(limit, "spent"), " of ", withUnit(limit, "limit")];
  const scope = scopeOf(limit) && `Only use${scopeOf(limit)}, `;
  const outcome = "to" in limit ? outcomeOf(limit) : limit.then;
  const left = "remaining" in limit && [withUnit(limit, "remaining"), " left"];
  const prepaid = hasPacks(limit) && [", and ", sized(limit.in_packs, unit), " in packs"];
  const bar = meter(`Limit ${periodOf(window)}`, +limit.limit ? spent / limit.limit : 1);
  if (hasPacks(limit)) bar.classList.replace("bad", "warn");
  if (stopped) bar.className = "meter bad";
  return h(
    "div.quota",
    h("div.line", h("span", title), h("span", used)),
    bar,
    left && h("div", h("small", left, prepaid, stopped && h("strong", `. ${stopped}`))),
    h("small.muted", scope, `${periodOf(window)}, then ${outcome} · ${resetOf(limit)}`),
  );
}

/** A notice for each limit that has nothing left. `whose` names its holder. */
export function usedUpNotices(limits, whose) {
  function noticeOf(limit) {
    const { then, window, resets_at } = limit;
    const which = scopeOf(limit) ? "Requests for those models" : "Requests";
    const effect = then === "block" ? "are refused" : "are downgraded";
    const takesPacks = window === "total" && limit.unit !== "requests" && !limit.key_id;
    const lifted = takesPacks ? "a pack is added or the limit is raised" : "it is raised";
    const until = `until ${resets_at ? dayAndClock(resets_at) : lifted}`;
    return notice(
      then === "block" ? "bad" : "warn",
      ["The limit of ", withUnit(limit, "limit"), `${scopeOf(limit)} ${periodOf(window)} of `],
      [whose(limit), " is used up. "],
      h("strong", `${which} ${limit.key_id ? "with that key " : ""}${effect} ${until}.`),
    );
  }
  return limits.filter(isUsedUp).map(noticeOf);
}
