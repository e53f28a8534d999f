// Numbers and times for people. Intl takes a decimal string as it is, so money is never a float.

import { inZone } from "./clock.js";

const numbers = (options) => new Intl.NumberFormat("en-US", options).format;
const dollars = (options) => numbers({ style: "currency", currency: "USD", ...options });

export const usd = dollars({ maximumFractionDigits: 12 });

const cents = dollars({});
const threeDigits = dollars({ maximumSignificantDigits: 3 });
const isFine = (amount) =>
  Math.abs(amount) < 1 && threeDigits(amount).length > cents(amount).length;
export const roundedUsd = (amount) => (isFine(amount) ? threeDigits : cents)(amount);

export function sumUsd(amounts) {
  const nanos = (amount) => {
    const [whole, fraction = ""] = amount.split(".");
    return BigInt(whole + fraction.padEnd(9, "0"));
  };
  return `${amounts.reduce((sum, amount) => sum + nanos(amount), 0n)}e-9`;
}

export const count = numbers({});
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });

const tenths = numbers({ style: "percent", maximumFractionDigits: 1 });

/** Rounding never makes a few into none, or most into all. */
export function percent(share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return share >= 0.9995 && share < 1 ? ">99.9%" : tenths(share);
}

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** An amount in a limit's unit. */
export const amount = (value, unit) => (unit === "usd" ? usd(value) : `${count(value)} ${unit}`);

export function duration(ms) {
  if (ms == null) return "–";
  if (ms < 1000) return `${Number(ms.toFixed(ms < 10 ? 1 : 0))} ms`;
  if (ms < 120_000) return `${Number((ms / 1000).toFixed(ms < 10_000 ? 2 : 1))} s`;
  return `${Number((ms / 60_000).toFixed(1))} min`;
}

/** A moment is shown in the gateway's zone. A bare date is the same day in every zone. */
function times(options) {
  const ofDate = { ...options, timeZone: "UTC" };
  return (when) => inZone(/^\d{4}-\d\d-\d\d$/.test(when) ? ofDate : options, when);
}
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };

export const clock = times(CLOCK);
export const dayAndClock = times({ ...DAY, ...CLOCK });
export const moment = times({ ...DAY, ...CLOCK, second: "2-digit" });
export const day = times(DAY);
export const date = times({ ...DAY, year: "numeric" });

export const words = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");
