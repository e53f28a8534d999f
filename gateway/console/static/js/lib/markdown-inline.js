// Markdown within a paragraph: code, emphasis and links. A mark that is not closed stays as it is.

import { h } from "./dom.js";

const MOST_DEPTH = 4;
const TAGS = { "*": ["em"], "**": ["strong"], "***": ["strong", "em"], "~~": ["s"] };

const ESCAPE = /\\([!-/:-@[-`{-~])/;
const CODE = /(?<!`)(`{1,3})(?!`)/;
const LINK =
  /!?\[([^[\]\n]{0,300})\]\(((?:[^\s()]|\([^\s()]{0,100}\)){1,2000})(?: "[^"\n]{0,200}")?\)/;
const MARKS = /(\*+|_+|~~)/;
const TOKEN = [ESCAPE, CODE, LINK, MARKS].map((each) => each.source).join("|");
const WORD = /[\p{L}\p{N}]/u;

export function inline(text) {
  const tokens = new RegExp(TOKEN, "g");
  const made = [];
  const open = []; // marks that wait for their closing ones, each with its place in `made`
  const unclosed = new Set(); // runs of backticks that the rest of the text lacks
  let at = 0;

  function code(ticks) {
    const closing = new RegExp(`(?<!\`)${ticks}(?!\`)`, "g");
    closing.lastIndex = tokens.lastIndex;
    const end = unclosed.has(ticks) ? null : closing.exec(text);
    if (!end) return unclosed.add(ticks) && ticks;
    const content = text.slice(tokens.lastIndex, end.index);
    tokens.lastIndex = closing.lastIndex;
    return h("code", content);
  }

  function emphasis(marks, before = " ", after = " ") {
    const tags = TAGS[marks.replaceAll("_", "*")];
    // Underscores within a word are a name's, and so is a star between digits a product's.
    const isPart = marks[0] === "_" ? (each) => WORD.test(each) : (each) => /\d/.test(each);
    if (!tags || (isPart(before) && isPart(after))) return marks;
    const opener = before.trim() ? open.findLastIndex((each) => each.marks === marks) : -1;
    if (opener < 0) {
      if (after.trim() && open.length < MOST_DEPTH) open.push({ marks, place: made.length });
      return marks;
    }
    const [{ place }] = open.splice(opener);
    return tags.reduceRight((content, tag) => h(tag, content), made.splice(place).slice(1));
  }

  for (let token; (token = tokens.exec(text)); at = tokens.lastIndex) {
    const [whole, escaped, ticks, label, address, marks] = token;
    made.push(text.slice(at, token.index));
    if (escaped) made.push(escaped);
    else if (ticks) made.push(code(ticks));
    else if (address) made.push(link(label, address) ?? whole);
    else made.push(emphasis(marks, text[token.index - 1], text[tokens.lastIndex]));
  }
  return [made, text.slice(at)];
}

/** Only to the web, with its host in view, since the label may claim any other. A picture too. */
function link(label, address) {
  if (!/^https?:\/\//i.test(address) || !URL.canParse(address)) return null;
  const { href, host } = new URL(address);
  const anchor = h(
    "a",
    { href, target: "_blank", rel: "noopener noreferrer" },
    inline(label || href),
  );
  return [anchor, label && label !== address && h("small.muted", ` (${host})`)];
}
