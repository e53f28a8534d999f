// The Models page: the models, where each is served, their other names, and what local servers hold.

import { field } from "../forms/field.js";
import { text } from "../forms/inputs.js";
import { at, call, everyOf, get, may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { percent } from "../lib/format.js";
import { href, refresh } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";
import { tier } from "./common.js";
import { addButton, editLink, entriesList } from "./entries.js";
import { FACTS, MODELS } from "./models.js";
import { catalogNotices } from "./notices.js";
import { rateCell } from "./prices.js";
import { entryLink } from "./warnings.js";

const LOCAL = ["local_server", "assumed"];

const VIEWS = {
  models: ["All", allModels],
  deployments: ["Deployments", deployments],
  aliases: ["Aliases", aliases],
  discovered: ["Discovered", discovered],
};

export async function modelsPage({ name, query }) {
  const chosen = !name && Object.hasOwn(VIEWS, query.view) ? query.view : "models";
  const tab = ([view, [title]]) => {
    const address = href("models", null, view === "models" ? {} : { view });
    return h("a", { href: address, "aria-current": view === chosen && "page" }, title);
  };
  return [
    ui.heading("Models", MODELS.subtitle, addButton(MODELS)),
    h(
      "div.tabs",
      { role: "group", "aria-label": "Views of models" },
      Object.entries(VIEWS).map(tab),
    ),
    await VIEWS[chosen][1](),
  ];
}

function allModels() {
  return Promise.all([catalogNotices(), entriesList(MODELS)]);
}

const listed = (label, columns, rows) => h("div.card.flush", table(label, columns, rows));

const modelCell = ({ name }) => editLink(MODELS, name);

async function deployments() {
  const places = (await everyOf("/models")).flatMap(placesOf);
  if (!places.length) return ui.empty("models", "No models yet", MODELS.emptyText);
  const columns = [
    ["Model", modelCell],
    ["Provider", ({ provider }) => entryLink("providers", provider)],
    ["Its id there", ({ upstream }) => h("code", upstream), "wide"],
    ["Share", ({ share }) => (share ? percent(share) : "if the others fail"), "number"],
    ["Input", ({ pricing }) => rateCell(pricing, "input"), "number"],
    ["Output", ({ pricing }) => rateCell(pricing, "output"), "number"],
  ];
  const about = "Conversations are shared out by weight. To add a place, open its model. ";
  return [
    h("p.muted", about, ui.link("See how healthy each is.", "health")),
    listed("Deployments", columns, places),
  ];
}

function placesOf(model) {
  const places = [{ ...model, weight: 1 }, ...model.resolved_deployments];
  const prices = [model.pricing, ...model.pricing.deployments];
  const total = places.reduce((sum, { weight }) => sum + weight, 0);
  return places.map(({ provider, upstream, weight }, at) => ({
    ...{ name: model.name, provider, upstream },
    ...{ share: weight / total, pricing: prices[at] },
  }));
}

async function aliases() {
  const kinds = ["models", "routes"];
  const lists = await Promise.all(kinds.map((kind) => everyOf(`/${kind}`)));
  const rows = lists
    .flatMap((entries, at) => entries.flatMap((entry) => aliasesOf(kinds[at], entry)))
    .sort((one, other) => one.alias.localeCompare(other.alias));
  const columns = [
    ["Alias", ({ alias }) => h("code", alias)],
    ["Stands for", ({ kind, name }) => [`the ${kind.slice(0, -1)} `, entryLink(kind, name)]],
    ["Matches", matchOf, "wide"],
  ];
  const about = "An alias serves a name that clients already send. Add one in a model or a route.";
  return [
    nameTrial(),
    rows.length ? listed("Aliases", columns, rows) : ui.empty("models", "No aliases yet", about),
  ];
}

function aliasesOf(kind, { name, aliases, warnings = [] }) {
  const isHidden = (alias) => warnings.some(({ message }) => message.startsWith(`\`${alias}\``));
  return aliases.map((alias) => ({ alias, kind, name, isHidden: isHidden(alias) }));
}

function matchOf({ alias, isHidden }) {
  if (isHidden) return ui.status("nothing, as a model or a route has this name", "warn");
  return alias.includes("*") ? "any such name that nothing else serves" : "this name";
}

function nameTrial() {
  const name = text(null, { placeholder: "gpt-4o-2024-08-06", required: true, maxlength: 200 });
  const result = ui.slot(h("div", { role: "status" }));

  async function resolve() {
    const { kind, target, by } = await get("/names", { model: name.read() });
    if (!target) return ui.notice("warn", "Nothing serves this name. A request for it gets 404.");
    const shown = by === "catalog_id" ? h("code", target) : entryLink(kind, target);
    return ui.notice("good", `The ${kind.slice(0, -1)} `, shown, ` serves it, ${REASONS[by]}.`);
  }

  const form = h(
    "form.inline-form",
    { onsubmit: ui.guarded(() => result.show(resolve)) },
    field("A name that a client sends", name).element,
    h("button.button", "Look up"),
  );
  return ui.card("Try a name", h("div.stack.tight", form, result.element));
}

const REASONS = {
  name: "since that is its name",
  alias: "by an alias",
  wildcard: "by an alias with a wildcard",
  id: "since that is an id of it at a provider",
  catalog_id: "since its provider serves the catalog's ids",
};

async function discovered() {
  const isLocal = ({ code }) => LOCAL.includes(code);
  const [models, notices] = await Promise.all([everyOf("/models"), catalogNotices(isLocal)]);
  const found = models.filter((model) => model.origin === "discovered");
  const columns = [
    ["Model", modelCell],
    ["Server", ({ provider }) => entryLink("providers", provider)],
    ["Tier", (model) => tier(model.tier)],
    ...FACTS,
    ["Action", keepButton, "number"],
  ];
  const about = "A local server's models are served for as long as it holds them. ";
  const how =
    "Add Ollama, vLLM, llama.cpp or LM Studio as a provider that serves what is discovered.";
  const none = ui.empty(
    "models",
    "Nothing discovered",
    how,
    ui.linkButton("Providers", "providers"),
  );
  const kept = h("p.muted", about, "Keep or edit one to store it, as a model of your own.");
  return [notices, found.length ? [kept, listed("Discovered models", columns, found)] : none];
}

function keepButton({ name }) {
  async function keep() {
    await call("PATCH", at`/models/${name}`, { body: {} });
    refresh();
    ui.toast(`Kept ${name}.`);
  }
  return may("PATCH /models/{}") && ui.button("Keep", keep, "small");
}
