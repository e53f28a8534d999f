// The tree of accounts. A level is read when it is opened, and Back finds it open.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { shownRows } from "../lib/place.js";
import { badge, button, link } from "../lib/widgets.js";

const PAGE = 25;
const MOST_AT_ONCE = 1000;

const placeOf = (path) => JSON.stringify(["tree", ...path]);

/** Those below the last user of `path`, or the top of each team; or null if there are none. */
export async function branch(path = []) {
  const [counts, under] = [shownRows(), path.at(-1)];
  const list = h("ul", { "aria-label": under ? `Under ${under}` : "Teams" });
  const more = button("Show more", extend, "small");
  let next;

  async function read(limit) {
    const page = await get("/accounts", { under, limit, after: next });
    const items = await Promise.all(page.data.map((user) => itemOf(user, path)));
    list.append(...items);
    next = page.next;
    more.hidden = next == null;
    counts.set(placeOf(path), Math.max(list.children.length, PAGE));
    return items;
  }

  async function extend() {
    (await read(PAGE))[0]?.querySelector("a").focus();
  }

  await read(Math.min(counts.get(placeOf(path)) ?? PAGE, MOST_AT_ONCE));
  return list.children.length ? h("div.tree", list, more) : null;
}

async function itemOf({ name, plan, owner, disabled, members }, above) {
  const [counts, path] = [shownRows(), [...above, name]];
  // Names such as `a:b` can make a user their own end user's member.
  const opener =
    members > 0 && !above.includes(name) && button(plural(members, "member"), toggle, "small");
  const marks = [badge(plan), owner && badge("end user"), disabled && badge("disabled", "bad")];
  const item = h("li", h("div.account", link(name, "users", name), marks, opener));
  let below = null;

  async function toggle() {
    below?.remove();
    below = below ? null : await branch(path);
    if (below) item.append(below);
    else counts.delete(placeOf(path));
    opener.ariaExpanded = String(below !== null);
  }

  if (opener) opener.ariaExpanded = "false";
  if (opener && counts.has(placeOf(path))) await toggle();
  return item;
}
