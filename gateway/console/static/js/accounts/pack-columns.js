// A pack in a table. The portal shows these columns too.

import { h } from "../lib/dom.js";
import { amount, date, dayAndClock } from "../lib/format.js";
import { status } from "../lib/widgets.js";

const TONES = { live: "good", used_up: "plain", expired: "warn", voided: "bad" };

const stateOf = ({ status: state, forfeited, unit }) => [
  status(state, TONES[state]),
  +forfeited > 0 && h("div", h("small.muted", `${amount(forfeited, unit)} unused`)),
];

const expiryOf = ({ expires_at }) =>
  expires_at ? h("span", { title: dayAndClock(expires_at) }, date(expires_at)) : "never";

export const PACK_COLUMNS = [
  ["Pack", (pack) => h("code", pack.id)],
  ["Added", (pack) => date(pack.created_at)],
  ["Expires", expiryOf],
  ["State", stateOf],
  ["Amount", (pack) => amount(pack[pack.unit], pack.unit), "number"],
  ["Used", (pack) => amount(pack.used, pack.unit), "number"],
  ["Left", (pack) => h("strong", amount(pack.remaining, pack.unit)), "number"],
];
