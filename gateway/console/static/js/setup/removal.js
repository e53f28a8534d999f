// Deleting an entry. A dry run says first what goes with it, or what keeps it.

import { at, call } from "../lib/api.js";
import { confirmThen, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { currentLocation, href, refresh } from "../lib/navigation.js";
import { button, notice, toast } from "../lib/widgets.js";
import { entryLink, warningNotice } from "./warnings.js";

const NOUNS = { users: "end user", own_providers: "provider of their own" };
const MOST_WARNINGS = 5;

/** `headers` have the version that the operator was shown. */
export async function remove({ kind, noun, lossOf }, name, headers, closeForm) {
  const path = at`/${kind}/${name}`;
  let rehearsed;
  try {
    rehearsed = await call("DELETE", path, { query: { dry_run: true }, headers });
  } catch (error) {
    return showRefusal(name, error);
  }
  const { also, warnings } = rehearsed;
  const rest = warnings.length - MOST_WARNINGS;
  const consequence = [
    h("p", lossOf?.(name) || "It leaves service at once. Its ledger rows stay."),
    also.length > 0 &&
      notice("bad", h("p", "These are deleted too:"), h("ul", also.map(groupItem))),
    warnings.slice(0, MOST_WARNINGS).map(warningNotice),
    rest > 0 && h("p", `At least ${plural(rest, "more setting")} would have no effect.`),
  ];
  confirmThen(`Delete ${name}?`, consequence, `Delete ${noun}`, async () => {
    await call("DELETE", path, { headers });
    closeForm();
    if (currentLocation().name === name) history.replaceState(null, "", href(kind));
    refresh();
    setTimeout(toast, 0, `Deleted ${name}.`); // once the dialog has closed
  });
}

function groupItem({ kind, count: size, names }) {
  const [noun, ...rest] = NOUNS[kind]?.split(" of ") ?? [kind.replace(/s$/, "")];
  const more = size > names.length ? ` and ${count(size - names.length)} more` : "";
  const title = [plural(size, noun), ...rest].join(" of ");
  return h("li", h("strong", title), `: ${names.join(", ")}${more}`);
}

function showRefusal(name, { message, details }) {
  const users = details?.used_by ?? [];
  const rest = (details?.used_by_count ?? 0) - users.length;
  const item = ({ kind, name: user, key }) =>
    h(
      "li",
      `The ${kind.replace(/s$/, "")} `,
      entryLink(kind, user),
      `, in its ${key.split(".").at(-1).replaceAll("_", " ")}`,
    );
  const list = h("ul", users.map(item), rest > 0 && h("li", `${count(rest)} more`));
  const why = users.length ? [h("p", "These still use it. Change them first."), list] : message;
  openDialog("small", `${name} cannot be deleted`, (close) => [
    h("div.body", notice("bad", why)),
    h("footer", button("Keep it", close, "safe")),
  ]);
}
