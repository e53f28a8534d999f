// A list of the admin API under a search box, whose text is in the address.

import { suggesting, text } from "../forms/inputs.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { currentLocation, remember } from "../lib/navigation.js";
import { tableOfPages } from "../lib/table.js";
import { guarded, quiet, slot } from "../lib/widgets.js";

const PAUSE_MS = 200;
const PLACEHOLDERS = {
  Users: "Search by name or metadata",
  Keys: "Search by label, id or user",
};

/** `read` is given { q, limit, after }. `none` stands in for all of it while the list is empty. */
export async function searchedTable(label, columns, read, none) {
  const { query } = currentLocation();
  const tableFor = (q) => tableOfPages(label, columns, (paging) => read({ q, ...paging }));
  const first = await tableFor(query.q);
  if (!first && !query.q) return none;

  const results = slot();
  const box = text(query.q, {
    type: "search",
    maxlength: 500,
    placeholder: PLACEHOLDERS[label] ?? "Search by name",
    "aria-label": `Search ${label.toLowerCase()}`,
  });
  const orNothing = (found) =>
    found ?? h("div.card", { role: "status" }, quiet("Nothing matches."));
  let timer;

  function search() {
    clearTimeout(timer);
    if (!box.element.isConnected) return; // another page is shown by now
    const q = box.read();
    remember({ ...query, q });
    return results.show(() => tableFor(q).then(orNothing));
  }

  function oninput() {
    clearTimeout(timer);
    timer = setTimeout(search, PAUSE_MS);
  }

  results.element.append(orNothing(first));
  return [
    h("form", { role: "search", oninput, onsubmit: guarded(search) }, box.element),
    results.element,
  ];
}

/** A control for the name of one of any number of users. */
export const userName = (value) => suggesting(value, usersLike);

export const usersLike = async (q) =>
  (await get("/users", { q, limit: 20 })).data.map((u) => u.name);
