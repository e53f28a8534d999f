// The fields of one form, by their dotted keys, and what each held before it was touched.

import { field } from "./field.js";
import { changes, isSame, setAt, valueAt } from "./patch.js";
import { controlAt } from "./schema.js";

export const fieldError = (param, message) => Object.assign(new Error(message), { param });

const contains = (outer, inner) => `${inner}.`.replace("[", ".").startsWith(`${outer}.`);

export function fieldsOf(shape, values) {
  const all = new Map();

  /** `control` is a function of the value. Without one, the schema chooses. */
  function add(key, [label, hint, control]) {
    function make(from) {
      const value = valueAt(from, key) ?? undefined;
      return field(label, control?.(value) ?? controlAt(`${shape}.${key}`, value), hint);
    }
    const shown = make(values);
    all.set(key, { key, label, make, shown, before: shown.read() });
    return shown.element;
  }

  /** The merge patch of what was touched. It throws a field's error if one cannot be read. */
  function patch() {
    const [before, after] = [{}, {}];
    for (const each of all.values()) {
      setAt(before, each.key, each.before);
      try {
        setAt(after, each.key, each.shown.read());
      } catch (error) {
        throw fieldError(each.key, error.message);
      }
    }
    return changes(before, after);
  }

  /** The field that a key of the API is about, and the rest of that key. */
  function find(at) {
    const key = at && [...all.keys()].find((known) => contains(known, at) || contains(at, known));
    return key ? [all.get(key).shown, at.slice(key.length)] : [];
  }

  /**
   * Makes newer values the starting point, and gives each field that they changed. One that was
   * not touched here shows the newer value; one that was keeps its own until `take` is called.
   */
  function rebase(newer) {
    return [...all.values()].flatMap((each) => {
      const fresh = each.make(newer);
      const [was, now] = [each.before, fresh.read()];
      if (isSame(was, now)) return [];
      const mine = isTouched(each);
      each.before = now;
      const isClash = mine && isTouched(each);
      const take = () => {
        each.shown.element.replaceWith(fresh.element);
        each.shown = fresh;
      };
      if (!isClash) take();
      return { key: each.key, label: each.label, was, now, isClash, take, inWords: fresh.inWords };
    });
  }

  return {
    add,
    patch,
    find,
    rebase,
    isTouched: () => [...all.values()].some(isTouched),
    clear: () => all.forEach((each) => each.shown.clear()),
  };
}

function isTouched({ before, shown }) {
  try {
    return !isSame(before, shown.read());
  } catch {
    return true; // such as JSON that is half written
  }
}
