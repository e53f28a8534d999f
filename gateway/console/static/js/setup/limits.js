// Limits, as plans, users and keys have them: their control, and their words.

import { asNumber, commaList, decimal, select } from "../forms/inputs.js";
import { list, record } from "../forms/lists.js";
import { choicesAt } from "../forms/schema.js";
import { h } from "../lib/dom.js";
import { amount } from "../lib/format.js";
import { badge } from "../lib/widgets.js";
import { inCurrency } from "./common.js";

const UNITS = ["usd", "tokens", "requests"];
const IN_CURRENCY = ["amount", "the plan's currency"];
const PERIODS = { total: "in total", trace: "per agent task", period: "per billing period" };

const unitOf = (limit) => [...UNITS, "amount"].find((unit) => limit[unit] != null) ?? "usd";

/** The tier that a limit downgrades to, or undefined if it blocks. */
function targetOf({ then, to, tier, models }) {
  if (then !== "downgrade") return undefined;
  return to ?? (tier || models ? NEXT_BEST : "light");
}
const NEXT_BEST = "the next best";

export const periodOf = (window) => PERIODS[window] ?? `per ${window}`;

export const outcomeOf = (limit) => (targetOf(limit) ? `downgrade to ${targetOf(limit)}` : "block");

/** With a space before it, or empty if all spend counts. */
export function scopeOf({ tier, models }) {
  if (tier) return ` of the ${tier} tier`;
  return models ? ` of ${models.join(", ")}` : "";
}

function limitRow(units, limit = { window: "month" }) {
  const tiers = choicesAt("LimitSpec.to");
  const downgrades = [...tiers, NEXT_BEST].map((name) => [name, `downgrade to ${name}`]);
  const row = record({
    size: ["Amount", decimal(limit[unitOf(limit)])],
    unit: ["Unit", select(unitOf(limit), units)],
    window: ["Window", select(limit.window, choicesAt("LimitSpec.window"))],
    to: ["Then", select(targetOf(limit), downgrades, "block")],
    tier: ["Counts the tier", select(limit.tier ?? undefined, tiers, "any")],
    models: ["Or the models", commaList(limit.models, { placeholder: "any" })],
  });
  row.element.classList.add("limit");

  function read() {
    const { size = "", unit, window, to, tier, models } = row.read();
    const isCount = size !== "" && ["tokens", "requests"].includes(unit);
    const outcome = { then: to ? "downgrade" : "block", to: to === NEXT_BEST ? undefined : to };
    return { window, [unit]: isCount ? asNumber(size) : size, ...outcome, tier, models };
  }
  return { ...row, read };
}

function inWords(limit, currency = "of its currency") {
  const unit = unitOf(limit);
  const size = unit === "amount" ? inCurrency(limit.amount, currency) : amount(limit[unit], unit);
  return `${size}${scopeOf(limit)} ${periodOf(limit.window)}, then ${outcomeOf(limit)}`;
}

const listOf = (units) => (limits) => ({
  ...list(limits, "limit", (limit) => limitRow(units, limit)),
  inWords: (read) => read?.map((limit) => inWords(limit)).join("; ") ?? "none",
});

export const limitList = listOf(UNITS);

export const planLimitList = listOf([...UNITS, IN_CURRENCY]);

/** Of a plan, a user or a key. */
export function limitBadges({ limits, currency }) {
  const badges = limits.map((limit) => badge(inWords(limit, currency)));
  return limits.length ? h("div.badges", badges) : "none";
}
