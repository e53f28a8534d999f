import { openForm } from "../forms/form.js";
import { at, call, everyOf, may, randomId } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { date, dayAndClock, usd } from "../lib/format.js";
import { refresh } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import { button, card, quiet, status } from "../lib/widgets.js";

const FIELDS = {
  usd: ["Amount", "USD."],
  window: ["Window", "Whose dollar limits it raises, until that window ends."],
  note: ["Note"],
};

const hasExpired = ({ expires_at }) => expires_at != null && Date.parse(expires_at) <= now();

/** `windows` are those in which the user has a dollar limit now. */
function stateOf(credit, windows) {
  const { expires_at, window } = credit;
  const note = (text) => h("div", h("small.muted", text));
  if (hasExpired(credit)) return [status("expired"), note(date(expires_at))];
  if (!windows.includes(window)) return [status("no effect", "warn"), note(`no ${window} limit`)];
  return [status("active"), note(expires_at ? `until ${dayAndClock(expires_at)}` : "for good")];
}

const columns = (windows) => [
  ["Given", (credit) => date(credit.created_at)],
  ["Note", (credit) => credit.note, "wide"],
  ["State", (credit) => stateOf(credit, windows)],
  ["Amount", (credit) => h(hasExpired(credit) ? "s.muted" : "span", usd(credit.usd)), "number"],
];

const liveThenNewest = (one, other) =>
  hasExpired(one) - hasExpired(other) || other.created_at.localeCompare(one.created_at);

/** All of them, since the API lists them by id. */
export const creditsOf = async (user) =>
  (await everyOf(at`/users/${user}/credits`)).sort(liveThenNewest);

export function creditsCard(credits, { user, limits }) {
  const own = limits.filter((limit) => limit.unit === "usd" && limit.account === user);
  const windows = own.map((limit) => limit.window);
  const none = quiet("Credit raises one user's limits, without a change of plan.");
  return card("Credit", credits.length ? table("Credit", columns(windows), credits) : none);
}

export const creditButton = (user) =>
  may("POST /users/{}/credits") &&
  button("Add credit", () => {
    // One id for the form, so that a retry after a lost response does not add a second credit.
    const id = `console-${randomId()}`;
    const save = (credit) => call("POST", at`/users/${user}/credits`, { body: { id, ...credit } });
    const title = `Credit for ${user}`;
    return openForm({ title, shape: "TopUp", sections: { Credit: FIELDS }, save, after: refresh });
  });
