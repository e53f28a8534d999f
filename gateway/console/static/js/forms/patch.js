const isObject = (value) => value?.constructor === Object;

export const valueAt = (object, path) => path.split(".").reduce((at, key) => at?.[key], object);

export function setAt(object, path, value) {
  const keys = path.split(".");
  const last = keys.pop();
  keys.reduce((at, key) => (at[key] ??= {}), object)[last] = value;
}

/** The JSON merge patch from one object to another. */
export function changes(before, after) {
  const changed = Object.keys({ ...before, ...after })
    .filter((key) => JSON.stringify(before[key]) !== JSON.stringify(after[key]))
    .map((key) => {
      const [old, now] = [before[key], after[key]];
      return [key, isObject(old) && isObject(now) ? changes(old, now) : (now ?? null)];
    });
  return Object.fromEntries(changed);
}
