// Controls of one value. A control is { element, read }, and reads undefined when left blank.

import { fromWallClock, wallClock } from "../lib/clock.js";
import { fill, h, newId } from "../lib/dom.js";

const LITERAL = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

const PLAIN = new Intl.NumberFormat("en-US", { useGrouping: false, maximumFractionDigits: 20 });

/** While its text is as it began, it reads the value that it was given, spaces, commas and all. */
function typed(element, value, parse = (text) => text) {
  const began = element.value;
  function read() {
    if (!element.value.trim()) return undefined;
    return element.value === began ? value : parse(element.value.trim());
  }
  return { element, read };
}

const input = (value, attributes) => h("input", { value, ...LITERAL, ...attributes });

export const text = (value, attributes) => typed(input(value, attributes), value);

export const secret = () => text(null, { type: "password" });

/** Stays a string, so that money is exact. */
export function decimal(value, attributes) {
  const written = typeof value === "number" ? PLAIN.format(value) : value; // never 1e-7
  return typed(input(written, { inputmode: "decimal", ...attributes }), value);
}

/** Text that is not a number is sent as typed, so that the API reports the error. */
export const asNumber = (written) => (Number.isFinite(+written) ? +written : written);

export const number = (value, attributes) =>
  typed(decimal(value, attributes).element, value, asNumber);

const parts = (written) => written.split(/\s*,\s*/).filter(Boolean);

export const commaList = (values, attributes) =>
  typed(input(values?.join(", "), attributes), values, parts);

export const paragraph = (value) => typed(h("textarea", { rows: 3 }, value), value);

export const day = (value) => text(value, { type: "date", max: "9999-12-31" });

/** A moment, as the gateway's clock shows it. */
export function localTime(value) {
  const attributes = { type: "datetime-local", max: "9999-12-30T00:00" };
  return typed(input(value && wallClock(value).slice(0, 16), attributes), value, fromWallClock);
}

export function json(value) {
  const written = Object.keys(value ?? {}).length ? JSON.stringify(value, null, 2) : "";
  return typed(
    h("textarea.code", { rows: 3, placeholder: "{}", ...LITERAL }, written),
    value,
    (source) => {
      try {
        return JSON.parse(source);
      } catch (error) {
        throw new SyntaxError(`This is not JSON: ${error.message}`);
      }
    },
  );
}

/**
 * Text with suggestions, where there may be too many choices for a menu. They are a list, or an
 * async function of what has been typed.
 */
export function suggesting(value, suggestions, attributes) {
  const id = newId();
  const control = text(value, { list: id, ...attributes });
  const list = h("datalist", { id });
  const offer = (names) =>
    fill(
      list,
      names.map((name) => h("option", { value: name })),
    );

  async function ask() {
    const asked = control.element.value;
    const names = await suggestions(asked.trim()).catch(() => []); // typing works without them
    if (asked === control.element.value) offer(names);
  }

  if (Array.isArray(suggestions)) offer(suggestions);
  else for (const event of ["focus", "input"]) control.element.addEventListener(event, ask);
  return { ...control, element: h("div", control.element, list) };
}

/** An option is a value, or [value, label]. `blank` labels the choice of nothing. */
export function select(value, options, blank) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (value != null && !pairs.some(([known]) => known === value)) pairs.push([value, value]);
  if (blank) pairs.unshift([undefined, blank]);
  const element = h(
    "select",
    pairs.map(([known, label]) => h("option", { selected: known === value }, label)),
  );
  return { element, read: () => pairs[element.selectedIndex]?.[0] };
}

export function checkbox(checked) {
  const element = h("input", { type: "checkbox", checked });
  return { element, read: () => element.checked };
}

export function checkboxes(values, options) {
  const boxes = options.map((option) => checkbox(values?.includes(option)));
  const labelled = boxes.map((box, index) => h("label", box.element, options[index]));
  return {
    element: h("div.checks", { role: "group" }, labelled),
    read: () => options.filter((_, index) => boxes[index].read()),
  };
}
