// Controls of several values, in an order.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button, iconButton } from "../lib/widgets.js";
import { field } from "./field.js";
import { select } from "./inputs.js";

/** Rows that can be added, moved and removed. `rowOf` makes the control for one value. */
export function list(values, noun, rowOf) {
  const rows = h("ol");
  const controls = new WeakMap();
  const addButton = button([icon("add"), `Add ${noun}`], () => {
    add().querySelector("input, select").focus();
    touched();
  });
  const touched = () => rows.dispatchEvent(new Event("input", { bubbles: true }));

  function add(value) {
    const control = rowOf(value);
    const raise = () => {
      if (row.previousSibling) row.after(row.previousSibling);
      touched();
    };
    const remove = () => {
      row.remove();
      addButton.focus();
      touched();
    };
    const tools = [
      iconButton("up", "Move up", raise),
      iconButton("close", `Remove ${noun}`, remove),
    ];
    const row = h("li", control.element, h("div.tools", tools));
    controls.set(row, control);
    return rows.appendChild(row);
  }

  function read() {
    const found = [...rows.children].map((row) => controls.get(row).read());
    return found.length ? found : undefined;
  }

  function locate(within) {
    const [, index, key] = within.match(/^\[(\d+)\].*?(\w*)$/) ?? [];
    const row = rows.children[index];
    return row && (row.querySelector(`[name="${key}"]`) ?? row.querySelector("input, select"));
  }

  for (const value of values ?? []) add(value);
  return { element: h("div.list", { role: "group" }, rows, addButton), read, locate };
}

/**
 * Labelled controls side by side, as { key: [label, control] }. It reads an object, which keeps
 * the keys of `old` that have no control.
 */
export function record(parts, old = {}) {
  const entries = Object.entries(parts);
  for (const [key, [, control]] of entries) control.element.name = key;
  return {
    element: h(
      "div.record",
      entries.map(([, part]) => field(...part).element),
    ),
    read: () => ({
      ...Object.fromEntries(Object.entries(old).filter(([, value]) => value != null)),
      ...Object.fromEntries(entries.map(([key, [, control]]) => [key, control.read()])),
    }),
  };
}

export const nameList = (values, noun, names) =>
  list(values, noun, (value) => {
    const control = select(value, names);
    control.element.ariaLabel = noun;
    return control;
  });

/** An object, edited as rows. `partsOf` gives the `key` and `value` parts of one. */
export function mapping(object, noun, partsOf) {
  const rows = list(Object.entries(object ?? {}), noun, (pair = []) => record(partsOf(...pair)));

  function read() {
    const pairs = rows.read()?.map(({ key, value }) => [key, value]);
    const twice = pairs?.find(([key], at) => pairs.findIndex(([other]) => other === key) < at);
    if (twice) throw new Error(`${twice[0] || "A blank name"} is there twice. Remove one.`);
    return pairs && Object.fromEntries(pairs);
  }
  return { ...rows, read };
}
