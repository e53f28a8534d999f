export const isObject = (value) => value?.constructor === Object;

export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

export const valueAt = (object, path) => path.split(".").reduce((at, key) => at?.[key], object);

export function setAt(object, path, value) {
  const keys = path.split(".");
  const last = keys.pop();
  keys.reduce((at, key) => (at[key] ??= {}), object)[last] = value;
}

/** The JSON merge patch from one object to another. */
export function changes(before, after) {
  const changed = Object.keys({ ...before, ...after })
    .filter((key) => !isSame(before[key], after[key]))
    .map((key) => {
      const [old, now] = [before[key], after[key]];
      return [key, isObject(old) && isObject(now) ? changes(old, now) : (now ?? null)];
    });
  return Object.fromEntries(changed);
}

/** What a JSON merge patch makes of a value. */
export function merged(value, patch) {
  if (!isObject(patch)) return patch;
  const base = isObject(value) ? value : {};
  const patched = Object.keys(patch).map((key) => [key, merged(base[key], patch[key])]);
  const result = Object.entries({ ...base, ...Object.fromEntries(patched) });
  return Object.fromEntries(result.filter(([, each]) => each != null));
}
