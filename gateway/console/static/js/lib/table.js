// Tables. A column is [title, a function from a row to its cell, an optional class].
//
// Nothing scrolls sideways: long text wraps, and a table that is still too wide is stacked, with
// each row as a block of labelled values.

import { get } from "./api.js";
import { h } from "./dom.js";
import { shownRows } from "./place.js";
import { button } from "./widgets.js";

const PAGE = 50;
const MOST_AT_ONCE = 1000;
const LEAST_NARROWED = 640; // pixels; in less, narrower columns would be of a word each
const LONG = 22; // characters; shorter text stays on one line

function cellOf([title, content, className], row) {
  const label = typeof title === "string" && title;
  const cell = h("td", { class: className, "data-label": label }, content(row));
  const text = cell.textContent;
  if (text.length > LONG && !cell.matches(".number, .lane")) cell.classList.add("long");
  if (!text && !cell.querySelector("svg, input, .meter")) cell.classList.add("blank");
  return cell;
}

const rowsOf = (columns, rows) =>
  rows.map((row) =>
    h(
      "tr",
      columns.map((column) => cellOf(column, row)),
    ),
  );

function fit(frame) {
  const isTooWide = () => frame.scrollWidth > frame.clientWidth;
  frame.classList.remove("narrow", "stacked");
  frame.classList.toggle("narrow", frame.clientWidth >= LEAST_NARROWED && isTooWide());
  frame.classList.toggle("stacked", isTooWide());
}

addEventListener("shown", () => document.querySelectorAll(".table").forEach(fit));

export function table(label, columns, rows) {
  const titles = columns.map(([title, , className]) =>
    h("th", { scope: "col", class: className }, title),
  );
  const parts = [h("thead", h("tr", titles)), h("tbody", rowsOf(columns, rows))];
  const ruler = h("div"); // it has the frame's width, and no height that `fit` would change
  const frame = h("div.table", ruler, h("table", { "aria-label": label }, parts));
  new ResizeObserver(() => fit(frame)).observe(ruler);
  return frame;
}

/** A list of the admin API, a page at a time; or null if it is empty. */
export async function pagedTable(label, columns, path, query) {
  return tableOfPages(label, columns, (paging) => get(path, { ...query, ...paging }));
}

/** The same, of rows that are all at hand. */
export function tableOfList(label, columns, rows) {
  return tableOfPages(label, columns, ({ limit, after = 0 }) => {
    const end = after + limit;
    return { data: rows.slice(after, end), next: end < rows.length ? end : null };
  });
}

/** The same, where `read` is given { limit, after }. On Back it shows as many rows as it did. */
export async function tableOfPages(label, columns, read) {
  const counts = shownRows();
  const wanted = counts.get(label) ?? PAGE;
  const rows = [];
  let next;

  async function readMore(limit) {
    const page = await read({ limit, after: next });
    next = page.next;
    rows.push(...page.data);
    return page.data;
  }

  async function extend() {
    const added = rowsOf(columns, await readMore(PAGE));
    counts.set(label, Math.max(rows.length, PAGE));
    shown.querySelector("tbody").append(...added);
    fit(shown);
    added[0]?.querySelector("a, button")?.focus();
    more.hidden = next == null;
  }

  do await readMore(Math.min(wanted - rows.length, MOST_AT_ONCE));
  while (next != null && rows.length < wanted);
  if (!rows.length) return null;
  const shown = table(label, columns, rows);
  const more = h("footer", { hidden: next == null }, button("Show more", extend));
  return h("div.card.flush", shown, more);
}
