// Testing a provider: what is wrong with its address or keys, or else the models that it offers.

import { text } from "../forms/inputs.js";
import { at, call } from "../lib/api.js";
import { openDialog } from "../lib/dialog.js";
import { fill, h } from "../lib/dom.js";
import { count, plural, usd } from "../lib/format.js";
import { refresh } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import { button, facts, notice, quiet, status } from "../lib/widgets.js";
import { badges } from "./common.js";
import { create, edit, mayEdit, ONLY_CREATE } from "./entries.js";
import { MODELS } from "./models.js";

const MOST_ROWS = 50;

/** `spec` is the kind of providers, for their form. */
export async function testProvider(spec, provider) {
  const { name } = provider;
  const found = await call("POST", at`/providers/${name}/test`);
  const { keys, offered, not_listed, base_url } = found;

  function keyResult({ ok, error, advice }, index) {
    const which = keys.length > 1 && `Key ${index + 1}: `;
    if (ok) return notice("good", which, `${base_url} answers.`);
    return notice("bad", h("p", which, advice), h("small", `The error was: ${error}`));
  }

  openDialog("medium", `Test of ${name}`, (close) => [
    h(
      "div.body",
      keys.map(keyResult),
      not_listed.length > 0 && facts({ "Set up here, but not offered": badges(not_listed) }),
      offered.length > 0 && offers(name, offered.toSorted(pricedFirst)),
    ),
    h("footer", !found.ok && mayEdit(spec, provider) && remedies(spec, provider, found, close)),
  ]);
}

const pricedFirst = (one, other) => !one.price - !other.price;

function remedies(spec, provider, { keys, likelier_base_url: base_url }, close) {
  const { error, advice } = keys.find((key) => !key.ok);
  const param = /^HTTP 40[13]/.test(error) ? "api_key" : "base_url";

  async function mend() {
    close();
    // A message is given a capital, which an address must not get.
    await edit(spec, provider, { error: { param, message: `The test failed: ${advice}` } });
  }

  async function move() {
    await call("PATCH", at`/providers/${provider.name}`, { body: { base_url } });
    refresh();
    close();
    await testProvider(spec, provider);
  }

  const isMovable = base_url && !provider.base_url_env;
  return [button("Edit provider", mend), isMovable && button("Use that URL", move, "primary")];
}

function offers(provider, offered) {
  const rows = h("div");
  const filter = text(null, {
    type: "search",
    "aria-label": "Search its models",
    placeholder: "Search",
  });
  const columns = [
    ["It offers", ({ id }) => h("code", id), "wide"],
    [
      "In and out",
      ({ price }) => price && `${usd(price.input)} and ${usd(price.output)}`,
      "number",
    ],
    ["Action", (offer) => addCell(provider, offer), "number"],
  ];

  function draw() {
    const wanted = filter.read()?.toLowerCase() ?? "";
    const matching = offered.filter(({ id }) => id.toLowerCase().includes(wanted));
    const rest = matching.length - MOST_ROWS;
    const shown = table("Models on offer", columns, matching.slice(0, MOST_ROWS));
    const more = rest > 0 && h("p.muted", `Search to find the other ${count(rest)}.`);
    fill(rows, matching.length ? shown : quiet("Nothing matches."), more);
  }

  filter.element.addEventListener("input", draw);
  draw();
  const about = `It offers ${plural(offered.length, "model")}. One that the catalog does not price asks you for a price.`;
  return [h("p.muted", about), offered.length > 10 && filter.element, rows];
}

/** One that the catalog knows is added at once, and any other through the form. */
function addCell(provider, offer) {
  const name = offer.id.replace(/[^\p{L}\p{N}_.:@/-]/gu, "-").slice(-128);
  const body = { provider, upstream: offer.id };
  const cell = h("div", { tabindex: -1 });
  const served = () =>
    status(offer.model === offer.id ? "added" : `added as ${offer.model}`, "good");

  function after(model) {
    offer.model = model.name;
    fill(cell, served()).focus();
    refresh();
  }

  async function add() {
    const ask = (error) => create(MODELS, { values: { name, ...body }, after, error });
    if (!offer.price) return ask();
    await call("PUT", at`/models/${name}`, { body, headers: ONLY_CREATE }).then(after, ask);
  }

  const adding = Object.assign(button("Add", add, "small"), { ariaLabel: `Add ${offer.id}` });
  return fill(cell, offer.model ? served() : adding);
}
