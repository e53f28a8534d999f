// The gateway's clock and time zone. Its days are the days of every page, whatever the browser's.

import { get } from "./api.js";

const MINUTE_MS = 60_000;
const DAY_MS = 86_400_000;

let name = "UTC";
let ahead = 0; // of the browser's clock, in milliseconds
let loadedAt = 0;
const formats = new Map();

/** Call it before a page is drawn. It asks again each minute, since the zone is a setting. */
export async function loadClock() {
  if (Math.abs(Date.now() - loadedAt) < MINUTE_MS) return;
  const clock = await get("/clock");
  setClock(clock.timezone, Date.parse(clock.now));
}

export function setClock(timezone, milliseconds) {
  ahead = milliseconds - Date.now();
  name = timezone;
  loadedAt = Date.now();
  formats.clear();
}

export const zone = () => name;

export const now = () => Date.now() + ahead;

/** Formats a moment, given as milliseconds or in ISO 8601. `options` is a constant. */
export function inZone(options, moment, locale) {
  if (!formats.has(options)) {
    const all = { hourCycle: "h23", timeZone: name, ...options };
    formats.set(options, new Intl.DateTimeFormat(locale, all));
  }
  return formats.get(options).format(new Date(moment));
}

const SORTABLE = { dateStyle: "short", timeStyle: "medium" };

/** What the gateway's wall clock shows, such as 2027-01-31T09:00:00. Swedish writes it so. */
export const wallClock = (moment = now()) => inZone(SORTABLE, moment, "sv-SE").replace(" ", "T");

/** The reverse, in ISO 8601. A time that the clocks skip or repeat takes the earlier offset. */
export function fromWallClock(written) {
  const asUtc = Date.parse(`${written}Z`);
  const offsetAt = (moment) => Date.parse(`${wallClock(moment)}Z`) - moment;
  const [before, after] = [-DAY_MS, DAY_MS].map((by) => asUtc - offsetAt(asUtc + by));
  const isRight = (moment) => moment + offsetAt(moment) === asUtc;
  return new Date(isRight(before) || !isRight(after) ? before : after).toISOString();
}

export const today = () => wallClock().slice(0, 10);

/** Of a date such as 2027-01-31. */
export const addDays = (date, days) =>
  new Date(Date.parse(date) + days * DAY_MS).toISOString().slice(0, 10);
