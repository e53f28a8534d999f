// One search over everything that has a name.

import { at, entriesOf, find, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, usd } from "../lib/format.js";
import { href, remember } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";

const MOST = 8; // of each kind, where a page of its own has the rest
const REQUESTS_READ = 200;
const ATTRIBUTES = { type: "search", maxlength: 200, autocomplete: "off", spellcheck: "false" };

/** The box beside the menu. The key / reaches it from any page. */
export function searchBox() {
  const named = { "aria-label": "Search everything", "aria-keyshortcuts": "/" };
  const input = h("input", { ...ATTRIBUTES, ...named, placeholder: "Search" });
  addEventListener("keydown", (event) => {
    const isTyping = event.target.closest("input, textarea, select, dialog");
    if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    input.focus();
  });
  function onsubmit(event) {
    event.preventDefault();
    location.assign(href("search", null, { q: input.value.trim() }));
    input.value = "";
  }
  return h("form.finder", { role: "search", "aria-label": "Everything", onsubmit }, input);
}

const has = (q) => (text) => text?.toLowerCase().includes(q.toLowerCase());

/** Each finder gives { found: [[name, note]], more }, where `more` is the address of the rest. */
const entries = (kind, noteOf, otherNames = () => []) =>
  async function (q) {
    const matching = (entry) => [entry.name, ...otherNames(entry)].some(has(q));
    const found = (await entriesOf(kind)).filter(matching);
    return { found: found.map((each) => [ui.link(each.name, kind, each.name), noteOf(each)]) };
  };

const searched = (kind, lineOf) =>
  async function (q) {
    const { data, next } = await get(`/${kind}`, { q, limit: MOST });
    return { found: data.map(lineOf), more: next != null && [kind, null, { q }] };
  };

async function routes(q) {
  const { found } = await entries("routes", aliasesOf, (route) => route.aliases ?? [])(q);
  const isListed = found.some(([link]) => link.textContent === "auto");
  if (has(q)("auto") && !isListed) found.unshift([ui.link("auto", "routes", "auto"), "built in"]);
  return { found };
}

async function webhooks(q) {
  const found = (await entriesOf("webhooks")).filter(({ name }) => has(q)(name));
  return { found: found.map(({ name, url }) => [name, url]) };
}

/** Packs have no page of their own, so the rest are reached with more of the id. */
async function packs(q) {
  const { data, next } = await get("/packs", { q, limit: MOST });
  const line = ({ id, user, note }) => [
    ui.link(id, "users", user),
    [user, note].filter(Boolean).join(" · "),
  ];
  const rest = next == null ? [] : [[null, "There are more. Type more of the id."]];
  return { found: [...data.map(line), ...rest] };
}

async function adminKeys(q) {
  const keys = may("GET /admin-keys") ? await entriesOf("admin-keys") : [];
  const found = keys.filter(({ id, name }) => [id, name].some(has(q)));
  return { found: found.map(({ name, role }) => [ui.link(name, "admins"), role]) };
}

const aliasesOf = ({ aliases }) => aliases?.length > 0 && `also ${aliases.join(", ")}`;

const requestLine = ({ request_id: id, started_at, user, status, cost_usd }) => [
  ui.link(id, "requests", id),
  [moment(started_at), user, status, usd(cost_usd)].filter(Boolean).join(" · "),
];

/** The ledger has requests and tasks that the history lacks, and finds them by their whole id. */
async function requests(q, recent) {
  const { data } = await recent;
  const whole = !data.length && /^req_\w+$/.test(q) && (await find(at`/requests/${q}`));
  const found = whole ? [whole] : data.slice(0, MOST);
  return { found: found.map(requestLine), more: data.length > MOST && ["requests", null, { q }] };
}

async function tasks(q, recent) {
  const [{ data }, exact] = await Promise.all([recent, get("/usage", { trace_id: q, limit: 1 })]);
  const steps = [...exact.data, ...data].filter((step) => has(q)(step.trace_id));
  const each = new Map(steps.map((step) => [`${step.user} ${step.trace_id}`, step]));
  const line = ({ trace_id, user }) => [ui.link(trace_id, "tasks", trace_id, { user }), user];
  return { found: [...each.values()].map(line) };
}

const FINDERS = {
  Users: searched("users", (user) => [ui.link(user.name, "users", user.name), `on ${user.plan}`]),
  Keys: searched("keys", ({ id, user, label }) => [
    ui.link(id, "keys", null, { q: id }),
    [user, label].filter(Boolean).join(" · "),
  ]),
  Packs: packs,
  Models: entries(
    "models",
    (model) => [`at ${model.provider}`, aliasesOf(model)].filter(Boolean).join(" · "),
    (model) => [model.upstream, ...(model.aliases ?? [])],
  ),
  Routes: routes,
  Providers: entries("providers", (provider) => provider.base_url),
  Plans: entries("plans", () => null),
  Webhooks: webhooks,
  "Admin keys": adminKeys,
  "Agent tasks": tasks,
  Requests: requests,
};

async function results(q) {
  const kinds =
    "users, keys, packs, models, aliases, routes, providers, plans, agent tasks and requests";
  if (!q) return ui.empty("search", "Search everything", `Any part of a name finds ${kinds}.`);
  const recent = get("/requests", { q, limit: REQUESTS_READ });
  async function cardOf([title, finder]) {
    try {
      const { found, more } = await finder(q, recent);
      const items = found.map(([name, note]) => h("li", name, h("small.muted", note)));
      const rest = more && ui.link("All that match", ...more);
      return items.length > 0 && ui.card(title, h("ul.found", items), rest);
    } catch (error) {
      return ui.card(title, ui.notice("bad", error.message));
    }
  }
  const cards = (await Promise.all(Object.entries(FINDERS).map(cardOf))).filter(Boolean);
  return cards.length
    ? cards
    : ui.empty("search", "Nothing has that name", `It looked in ${kinds}.`);
}

export async function searchPage({ query }) {
  const input = h("input", { ...ATTRIBUTES, "aria-label": "Name", value: query.q });
  const body = ui.slot();
  const load = () => body.show(() => results(input.value.trim()));
  function submit() {
    remember({ q: input.value.trim() });
    return load();
  }
  await load();
  const form = h(
    "form.inline",
    { onsubmit: ui.guarded(submit) },
    input,
    h("button.button", "Search"),
  );
  return [ui.heading("Search", "By any part of a name, in any case."), form, body.element];
}
