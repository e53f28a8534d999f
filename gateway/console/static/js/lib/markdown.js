// The Markdown that models write, as elements. HTML in it stays text, and nothing is loaded.
//
// It has headings, lists, quotes, fences, tables and rules. Nesting is bounded, and no pattern
// tries a line more than once, so any answer is drawn in a time that suits its length.

import { h } from "./dom.js";
import { inline } from "./markdown-inline.js";

const MOST_DEPTH = 8;
const MOST_COLUMNS = 24;
const MOST_CHARACTERS = 200_000;

const FENCE = /^( *)(`{3,}(?!.*`)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) /;

const isRule = (line) => /^(-{3,}|\*{3,}|_{3,})$/.test(line.replaceAll(" ", ""));
const indentOf = (line) => line.length - line.trimStart().length;

export function markdown(text) {
  const lines = text.slice(0, MOST_CHARACTERS).split(/\r?\n/);
  const rest = text.slice(MOST_CHARACTERS);
  return h("div.markdown", blocks(lines, 0), rest && h("p", rest));
}

// Each is given the lines and a place. If it starts there, it gives [its element, the next place].
const KINDS = [fence, heading, rule, quote, list, grid];

function blocks(lines, depth) {
  const made = [];
  let paragraph = [];
  const endParagraph = () => {
    if (paragraph.length) made.push(h("p", inline(paragraph.join("\n"))));
    paragraph = [];
  };
  for (let at = 0; at < lines.length;) {
    let found;
    if (depth < MOST_DEPTH) KINDS.some((kind) => (found = kind(lines, at, depth + 1)));
    if (found || !lines[at].trim()) endParagraph();
    else paragraph.push(lines[at]);
    if (found) made.push(found[0]);
    at = found ? found[1] : at + 1;
  }
  endParagraph();
  return made;
}

/** The first place from `at` whose line does not pass the test. */
function endOf(lines, at, test) {
  while (at < lines.length && test(lines[at])) at++;
  return at;
}

/** One that is not closed runs to the end, as it does while an answer streams in. */
function fence(lines, at) {
  const [, indent, marks] = lines[at].match(FENCE) ?? [];
  if (!marks) return null;
  const closes = (line) => line.startsWith(marks) && !line.replaceAll(marks[0], "");
  const end = endOf(lines, at + 1, (line) => !closes(line.trim()));
  const dedented = (line) => line.slice(Math.min(indent.length, indentOf(line)));
  const code = lines.slice(at + 1, end).map(dedented);
  return [h("pre", { tabindex: 0 }, h("code", code.join("\n"))), end + 1];
}

/** Below the page's own headings, whatever its level. */
function heading(lines, at) {
  const [, marks, text] = lines[at].match(HEADING) ?? [];
  const state = marks && { role: "heading", "aria-level": 2, "data-size": marks.length };
  return marks && [h("div", state, inline(text.trim())), at + 1];
}

function rule(lines, at) {
  return isRule(lines[at]) && [h("hr"), at + 1];
}

function quote(lines, at, depth) {
  const end = endOf(lines, at, (line) => QUOTE.test(line));
  const inside = lines.slice(at, end).map((line) => line.replace(QUOTE, ""));
  return end > at && [h("blockquote", blocks(inside, depth)), end];
}

function list(lines, at, depth) {
  const first = lines[at].match(ITEM);
  if (!first) return null;
  const isNumbered = (item) => item[2].length > 1;
  const items = [];
  let item = first;
  while (item && isNumbered(item) === isNumbered(first) && !isRule(lines[at])) {
    const [{ length: width }, { length: indent }] = item;
    const end = endOf(lines, at + 1, (line) => !line.trim() || indentOf(line) > indent + 1);
    const dedented = (line) => line.slice(Math.min(width, indentOf(line)));
    const inside = [lines[at].slice(width), ...lines.slice(at + 1, end).map(dedented)];
    items.push(h("li", blocks(inside, depth)));
    at = end;
    item = lines[at]?.match(ITEM);
  }
  return [isNumbered(first) ? h("ol", { start: parseInt(first[2]) }, items) : h("ul", items), at];
}

const cellsOf = (line) =>
  line
    .trim()
    .replace(/^\||(?<!\\)\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim().replaceAll("\\|", "|"));

function grid(lines, at) {
  if (!lines[at].includes("|") || !lines[at + 1]?.includes("|")) return null;
  const [titles, rules] = [lines[at], lines[at + 1]].map(cellsOf);
  const isRuled = rules.length === titles.length && rules.every((cell) => /^:?-+:?$/.test(cell));
  if (!isRuled || titles.length > MOST_COLUMNS) return null;
  const end = endOf(lines, at + 2, (line) => line.includes("|"));
  const rowOf = (tag, cells) => {
    // Cells beyond the last title join the last column, so that no text is lost.
    const kept = [...cells.slice(0, titles.length - 1), cells.slice(titles.length - 1).join(" | ")];
    const aligned = (column) => ({ class: /^-+:$/.test(rules[column]) && "number" });
    return h(
      "tr",
      kept.map((cell, column) => h(tag, aligned(column), inline(cell))),
    );
  };
  const rows = lines.slice(at + 2, end).map((line) => rowOf("td", cellsOf(line)));
  const drawn = h("table", h("thead", rowOf("th", titles)), h("tbody", rows));
  return [h("div.scrolls", { tabindex: 0 }, drawn), end];
}
