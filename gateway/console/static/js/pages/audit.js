// Who changed what, newest first.

import { text } from "../forms/inputs.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { href } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import { empty, guarded, heading } from "../lib/widgets.js";

const MAX_VALUE = 120; // characters

const DID = {
  create: "Created",
  update: "Changed",
  delete: "Deleted",
  rotate: "Rotated",
  retire: "Retired",
  sign_in: "Signed in",
};

function shown(value) {
  const written = value == null ? "none" : JSON.stringify(value);
  return written.length > MAX_VALUE ? `${written.slice(0, MAX_VALUE)}…` : written;
}

function differenceOf(action, [key, change]) {
  if (!Array.isArray(change)) return `${key}: not shown`;
  const values = action === "update" ? change : [change[0] ?? change[1]];
  return `${key}: ${values.map(shown).join(" → ")}`;
}

function whatOf({ action, kind, name }) {
  if (kind === "sessions") return action === "sign_in" ? DID.sign_in : "Ended all sessions";
  return [`${DID[action] ?? action} `, h("code", name ? `${kind}.${name}` : kind)];
}

const changesOf = ({ action, change }) =>
  Object.entries(change).map((each) => h("div", h("code", differenceOf(action, each))));

const COLUMNS = [
  ["When", (event) => moment(event.created_at)],
  ["Who", (event) => event.actor],
  ["What", whatOf],
  ["Values", changesOf],
];

export async function auditPage({ query: { actor } }) {
  const who = text(actor, { type: "search", placeholder: "Who", "aria-label": "Name or id" });
  const filter = () => location.assign(href("audit", null, { actor: who.read() }));
  return [
    heading(
      "Audit log",
      "Every change of configuration, and every single sign-on.",
      h("form", { onsubmit: guarded(filter) }, who.element),
    ),
    (await pagedTable("Audit log", COLUMNS, "/audit", { actor, order: "desc" })) ??
      empty("audit", "No changes", "Nobody of that name or id has changed anything."),
  ];
}
