// A form in a drawer. It saves only changed fields, so the others follow defaults and the catalog.

import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { button, guarded, notice } from "../lib/widgets.js";
import { fieldsOf } from "./fields.js";
import { loadSchemas } from "./schema.js";
import { showStale } from "./stale.js";

export { fieldError } from "./fields.js";

/**
 * - `sections` is { title: { key: [label, hint, control] } }, with dotted keys of `shape`. A member
 *   may also be an element. Sections past `unfolded` are folded.
 * - `save` is given the changes, and a form without it is read-only. If it throws an error with
 *   `newer` values, the form is stale, and takes those in.
 * - `check` is given the changes first, and gives warnings as { key, message }. One that is not
 *   among the `warnings` that the form opened with stops the first attempt to save.
 * - `keyOf` turns the `param` of an API error into a field's key. `error` is one to open with.
 * - `after` is given what `save` gave, once the form has closed.
 * - `isWanted` is asked once the form has loaded, and may keep it from opening.
 */
export async function openForm(options) {
  if (options.shape) await loadSchemas(); // else each field names its control
  if (options.isWanted?.() === false) return; // the reader left while it loaded
  const { title, shape, sections, unfolded = 1, note, save, check, extra, onClose } = options;
  const { keyOf = (key) => key, warnings: known = [] } = options;
  let { values = {} } = options;
  const fields = fieldsOf(shape, values);
  const problem = h("div.problem");
  const saveButton = h("button.button.primary", "Save");
  let shown = []; // the elements of warnings
  let accepted = null; // the changes that were warned of

  const member = ([key, each]) => (Array.isArray(each) ? fields.add(key, each) : each);
  const groups = Object.entries(sections).map(([name, members], index) =>
    h(
      "details",
      { open: index < unfolded },
      h("summary", name),
      h("fieldset", { disabled: !save, "aria-label": name }, Object.entries(members).map(member)),
    ),
  );

  /** Each goes beside its field. Gives those that have none. */
  function showWarnings(warnings) {
    for (const element of shown) element.remove();
    shown = [];
    return warnings.filter(({ key, message }) => {
      const [field, within] = fields.find(key);
      if (field) shown.push(field.showWarning(message, within));
      return !field;
    });
  }

  function showError(error) {
    const { param, message, newer } = error;
    const [field, within] = fields.find(param && keyOf(param));
    if (field) return field.showError(message.replace(`${param}: `, ""), within);
    if (!newer) return fill(problem, notice("bad", message));
    fill(problem, showStale(fields, values, newer));
    values = newer;
    problem.parentNode.querySelector(".clash")?.scrollIntoView({ block: "center" });
  }

  async function isHeldBack(patch) {
    if (!check || accepted === JSON.stringify(patch)) return false;
    const warnings = await check(patch);
    const elsewhere = showWarnings(warnings);
    const isNew = ({ key, message }) => !known.some((k) => k.key === key && k.message === message);
    if (!warnings.some(isNew)) return false;
    accepted = JSON.stringify(patch);
    saveButton.textContent = "Save anyway";
    const lead = h("p", "Not saved yet, since this may not do what you mean.");
    const items = elsewhere.map(({ message }) => h("li", message));
    fill(problem, notice("warn", lead, items.length > 0 && h("ul", items)));
    shown[0]?.scrollIntoView({ block: "center" });
    return true;
  }

  async function submit(close) {
    fill(problem);
    fields.clear();
    let saved;
    try {
      const patch = fields.patch();
      if (await isHeldBack(patch)) return;
      saved = await save(patch);
    } catch (error) {
      return showError(error);
    }
    close();
    await options.after?.(saved);
  }

  function oninput() {
    accepted = null;
    saveButton.textContent = "Save";
  }

  const build = (close, leave) =>
    h(
      "form",
      { onsubmit: guarded(() => submit(close)), oninput },
      h("div.body", note && notice("plain", note), groups),
      problem,
      h("footer", extra?.(close), save && [button("Cancel", leave), saveButton]),
    );
  openDialog("drawer", title, build, { isUnsaved: fields.isTouched, onClose });
  fill(
    problem,
    showWarnings(known).map(({ message }) => notice("warn", message)),
  );
  if (options.error) showError(options.error);
}
