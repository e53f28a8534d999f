// The API's warnings of settings that can have no effect. Each is { kind, name, key, message }.

import { plural, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, link, notice, withCode } from "../lib/widgets.js";

const plain = (message) => message.replaceAll("`", "");

const nounOf = (kind) => words(kind.replace(/s$/, ""));

export const entryLink = (kind, name) =>
  kind === "keys" ? link(name, kind, null, { q: name }) : link(name, kind, name);

/** An answer's warnings, for the form of its entry. One about another entry has no field. */
export const forForm = (answer, kind) =>
  (answer?.warnings ?? []).map((each) =>
    each.kind === kind && each.name === (answer.name ?? answer.id)
      ? { key: each.key, message: plain(each.message) }
      : { message: `${nounOf(each.kind)} ${each.name}: ${plain(each.message)}` },
  );

export const warningNotice = ({ kind, name, message }) =>
  notice("warn", `${nounOf(kind)} `, entryLink(kind, name), ": ", withCode(message));

export const warningBadge = ({ warnings }) =>
  warnings?.length > 0 &&
  Object.assign(badge([icon("alert"), plural(warnings.length, "warning")], "warn"), {
    title: warnings.map((each) => `${each.key}: ${plain(each.message)}`).join("\n"),
  });
