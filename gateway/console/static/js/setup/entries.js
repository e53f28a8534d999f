// What providers, models, routes, plans and users share: a list, and a form to add, edit or delete.
//
// A kind is { kind, noun, shape, subtitle, emptyText, columns, sections }. `sections` is async, is
// given the entry if there is one, and gives the form's fields. A kind may also have `valuesOf`,
// which turns an entry into the form's values; `bodyOf`, which turns changes to those back;
// `builtIn`, which gives entries that exist without being stored; and `lossOf`, for a deletion.

import { fieldError, openForm } from "../forms/form.js";
import { text } from "../forms/inputs.js";
import { merged } from "../forms/patch.js";
import { at, call, get, may, send } from "../lib/api.js";
import { isDialogOpen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { currentLocation, href, refresh } from "../lib/navigation.js";
import { badge, button, empty, heading, toast } from "../lib/widgets.js";
import { remove } from "./removal.js";
import { searchedTable } from "./searching.js";
import { forForm, warningBadge } from "./warnings.js";

const BADGED = ["environment", "discovered"];
const DRY_RUN = { dry_run: true };

export const ONLY_CREATE = { "if-none-match": "*" };

export const isFromFile = (entry) => !["api", ...BADGED].includes(entry.origin);

export const mayEdit = ({ kind }, entry) => may(`PATCH /${kind}/{}`) && !isFromFile(entry);

const pathOf = ({ kind }, name) => at`/${kind}/${name}`;

export async function entriesPage(spec, ...tools) {
  const title = words(spec.kind);
  const list = await entriesList(spec);
  return [heading(title, spec.subtitle, tools, addButton(spec)), list];
}

/** The address of one entry, such as #/plans/pro, is this list with that entry's form open. */
export async function entriesList(spec) {
  const { kind, emptyText, columns } = spec;
  const named = spec.named ?? ((entry) => editLink(spec, entry.name));
  const first = ["Name", (each) => h("div.named", named(each), originOf(each), warningBadge(each))];
  const none = empty(kind, `No ${kind} yet`, emptyText);
  const list = await searchedTable(words(kind), [first, ...columns], (q) => pageOf(spec, q), none);
  const { page, name } = currentLocation();
  if (page === kind && name && !isDialogOpen()) {
    await editInPlace(spec, name).catch((error) => toast(error.message, "bad"));
  }
  return list;
}

/** Built-in entries come first, whether or not they have been stored. */
async function pageOf({ kind, builtIn = async () => [] }, query) {
  const [page, always] = await Promise.all([get(`/${kind}`, query), builtIn()]);
  const wanted = query.q?.toLowerCase() ?? "";
  const first = always.filter(({ name }) => !query.after && name.includes(wanted));
  const others = page.data.filter(({ name }) => !always.some((each) => each.name === name));
  return { ...page, data: [...first, ...others] };
}

export const editLink = (spec, name) => button(name, () => editInPlace(spec, name), "link");

export const addButton = (spec) =>
  may(`PUT /${spec.kind}/{}`) &&
  button([icon("add"), `Add ${spec.noun}`], () => create(spec), "primary");

function originOf(entry) {
  if (isFromFile(entry)) return badge([icon("lock"), "file"]);
  return BADGED.includes(entry.origin) && badge(entry.origin);
}

/** Over its own list, the form is in the address while it is open. */
async function editInPlace(spec, name) {
  const { page, query } = currentLocation();
  if (page !== spec.kind || spec.hasPage) return edit(spec, { name });
  const show = (shown) => history.replaceState(history.state, "", href(page, shown, query));
  const onClose = () => location.hash === href(page, name, query) && show(null);
  await edit(spec, { name }, { onClose });
  if (currentLocation().page === page) show(name);
}

/** `values` are filled in already. `after` is given the new entry. `error` is one to show. */
export async function create(spec, { values = {}, after, error } = {}) {
  const [[title, first], ...others] = Object.entries(await spec.sections());
  const nameField = ["Name", spec.nameHint ?? "Letters, digits and . _ - : @", text];
  let { name } = values;

  function put(patch, query) {
    const { name: typed, ...body } = merged(values, patch);
    name = typed;
    // A browser would resolve a name such as `..` as a relative path.
    if (/^\.*$/.test(name ?? "")) throw fieldError("name", "Give it a name.");
    return call("PUT", pathOf(spec, name), { body, query, headers: ONLY_CREATE });
  }

  await openForm({
    ...spec,
    title: `New ${spec.noun}`,
    values,
    error,
    sections: { [title]: { name: nameField, ...first }, ...Object.fromEntries(others) },
    keyOf: (param) => keyOf(spec, name, param),
    check: async (patch) => forForm(await put(patch, DRY_RUN), spec.kind),
    save: put,
    after(entry) {
      done(`Added ${name}.`);
      return after?.(entry);
    },
  });
}

/** `options` are those of `openForm`. */
export async function edit(spec, { name }, options) {
  const { kind, noun, valuesOf = (each) => each, bodyOf = (patch) => patch } = spec;
  const path = pathOf(spec, name);
  const { page } = currentLocation();
  let entry, warnings, headers;

  async function read() {
    const response = await send("GET", path);
    ({ warnings, ...entry } = await response.json());
    headers = { "if-match": response.headers.get("etag") };
    return valuesOf(entry);
  }

  async function write(patch, query) {
    if (!Object.keys(patch).length) return null;
    try {
      return await call("PATCH", path, { body: bodyOf(patch, entry), query, headers });
    } catch (error) {
      if (error.status === 412) error.newer = await read();
      throw error;
    }
  }

  const values = await read();
  const editing = {
    check: async (patch) => forForm(await write(patch, DRY_RUN), kind),
    save: write,
    after: (saved) => saved && done(`Saved ${name}.`),
    extra: (close) => [
      entry.origin !== "discovered" &&
        button("Delete", () => remove(spec, name, headers, close), "danger apart"),
    ],
  };
  const note = isFromFile(entry)
    ? `This ${noun} belongs to the file ${entry.origin}. Edit it there.`
    : "Your role may not change this.";
  await openForm({
    ...spec,
    ...(mayEdit(spec, entry) ? editing : { note }),
    title: `${words(noun)} ${name}`,
    values,
    warnings: forForm({ name, warnings }, kind),
    sections: await spec.sections(entry),
    keyOf: (param) => keyOf(spec, name, param),
    isWanted: () => currentLocation().page === page,
    ...options,
  });
}

/** The API says `plans.free.markup`, and puts an invalid name in quotes. */
function keyOf({ kind }, name, param) {
  if (new RegExp(`^${kind}\\.['"]`).test(param) || param === `${kind}.${name}`) return "name";
  return param.replace(`${kind}.${name}.`, "");
}

function done(message) {
  refresh();
  toast(message);
}
