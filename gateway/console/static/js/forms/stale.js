// What a form says when someone else has changed its entry since it was opened.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button, notice } from "../lib/widgets.js";
import { isObject, isSame } from "./patch.js";

const isBlank = (value) =>
  value == null || (typeof value === "object" && !Object.keys(value).length);

/** For a control that has no `inWords` of its own. */
function plainly(value) {
  if (isBlank(value)) return "not set";
  if (Array.isArray(value)) return value.map(plainly).join(isObject(value[0]) ? "; " : ", ");
  if (!isObject(value)) return { true: "on", false: "off" }[value] ?? String(value);
  const given = Object.entries(value).filter(([, each]) => !isBlank(each));
  return given.map(([key, each]) => `${key} ${plainly(each)}`).join(", ") || "not set";
}

/** Brings the newer values into the fields, and gives a notice of what they changed. */
export function showStale(fields, older, newer) {
  const changed = fields.rebase(newer);
  const unshown = Object.keys({ ...older, ...newer })
    .filter((key) => !fields.find(key).length && !isSame(older[key], newer[key]))
    .map((key) => ({ label: words(key), was: older[key], now: newer[key] }));
  const clashes = changed.filter((each) => each.isClash);
  for (const { key, now, take, inWords = plainly } of clashes) {
    const content = [
      h("p", `They set this to: ${inWords(now)}`),
      button("Use theirs", take, "small"),
    ];
    fields.find(key)[0].showWarning(content).classList.add("clash");
  }
  const line = ({ label, was, now, inWords = plainly }) =>
    h("li", h("strong", label), ` changed from “${inWords(was)}” to “${inWords(now)}”.`);
  const next = clashes.length
    ? `You changed ${clashes.map((each) => each.label).join(" and ")} too. Saving now replaces theirs.`
    : "The form now has their changes and yours. Save again to add yours.";
  return notice(
    "bad",
    h("p", "Nothing was saved, because someone else changed this after you opened it."),
    h("ul", [...changed, ...unshown].map(line)),
    h("p", next),
  );
}
