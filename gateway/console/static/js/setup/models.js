import { json, number, select, text } from "../forms/inputs.js";
import { list, nameList, record } from "../forms/lists.js";
import { at, call, namesOf } from "../lib/api.js";
import { closeDialogs, confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { compact } from "../lib/format.js";
import { refresh } from "../lib/navigation.js";
import { button } from "../lib/widgets.js";
import { ADVANCED, ALIASES, badges, currencies, SAFEGUARDS, tier, TIMEOUTS } from "./common.js";
import {
  deploymentRates,
  mainRates,
  OTHER_RATES,
  pricePatch,
  rateCell,
  SCHEDULE,
} from "./prices.js";

const abilities = ({ features, input, output }) =>
  [...features, ...input, ...output.map((kind) => `${kind} out`)].filter((a) => !/^text/.test(a));

/** A row edits a deployment's usual keys, and keeps its others. */
const deployments = (providers) => (values) =>
  list(values, "deployment", ({ pricing, ...old } = {}) => {
    const { parts, priceOf } = deploymentRates(pricing);
    const place = {
      provider: ["Provider", select(old.provider, providers, "Choose…")],
      upstream: ["Its id there", text(old.upstream)],
      weight: ["Weight", number(old.weight, { placeholder: "1" })],
    };
    const row = record({ ...place, ...parts });
    function read() {
      const { provider, upstream, weight, ...rates } = row.read();
      const hasMoved = provider !== old.provider || upstream !== (old.upstream ?? undefined);
      return { ...old, provider, upstream, weight, price: priceOf(rates, hasMoved) };
    }
    return { ...row, read };
  });

/** The form shows the price that is in force today. */
function valuesOf({ pricing, resolved_deployments, exchange_rate, ...model }) {
  const places = model.deployments.map((each, at) => ({
    ...each,
    pricing: pricing.deployments[at],
  }));
  return { ...model, price: pricing.in_force, deployments: places };
}

function bodyOf(patch, { pricing }) {
  // The catalog's price that was shown is of the old id, so none of it goes to a new one.
  const isOutdated = pricing.follows_catalog && ("provider" in patch || "upstream" in patch);
  return patch.price && !isOutdated ? { ...patch, price: pricePatch(pricing, patch.price) } : patch;
}

function resetButton({ name, pricing }) {
  const consequence = "Your own rates and schedule are removed, and it follows the catalog again.";
  async function reset() {
    await call("PATCH", at`/models/${name}`, { body: { price: null } });
    closeDialogs();
    refresh();
  }
  const ask = () => confirmThen(`Reset the price of ${name}?`, consequence, "Reset price", reset);
  const isOwn = pricing.in_catalog && Object.keys(pricing.own).length > 0;
  return isOwn && h("div.whole-row", button("Use the catalog's price", ask, "small"));
}

const providersOf = (model) => [...new Set([model, ...model.deployments].map((m) => m.provider))];

async function sections(model) {
  const lists = [namesOf("providers"), namesOf("models"), currencies()];
  const [providers, models, codes] = await Promise.all(lists);
  const others = models.filter((name) => name !== model?.name);
  return {
    Model: {
      provider: ["Provider", "", (value) => select(value, providers, "Choose…")],
      upstream: ["Provider's id for it", "The name by default. A known id fills in the rest."],
      aliases: ALIASES,
      tier: ["Tier"],
      speed: ["Speed"],
    },
    "Price per million tokens": {
      ...mainRates(model?.pricing, codes),
      reset: model && resetButton(model),
    },
    Abilities: {
      context_window: ["Context window", "Tokens."],
      max_output: ["Longest output", "Tokens."],
      input: ["Takes"],
      output: ["Gives"],
      features: ["Features"],
      scores: ["Scores", 'Quality from 0 to 1, as {"default": 0.72, "code": 0.64}.', json],
    },
    "Price schedule": SCHEDULE,
    "Other prices": OTHER_RATES,
    Deployments: {
      deployments: [
        "Also served by",
        "Its own provider has a weight of 1. With 0, one is called only after the others fail.",
        deployments(providers),
      ],
    },
    Fallbacks: {
      fallbacks: ["When it fails, try", "", (value) => nameList(value, "fallback", others)],
    },
    Safeguards: SAFEGUARDS,
    "Timeouts, in seconds": TIMEOUTS,
    Advanced: ADVANCED,
  };
}

export const FACTS = [
  ["Abilities", (model) => badges(abilities(model)), "wide"],
  ["Window", (model) => (model.context_window ? compact(model.context_window) : "–"), "number"],
];

export const MODELS = {
  kind: "models",
  noun: "model",
  shape: "ModelSpec",
  subtitle: "What clients can ask for, and what each costs per million tokens right now.",
  emptyText:
    "Add a provider first. For a model that the catalog knows, its id is all that you need.",
  nameHint: "What clients ask for.",
  unfolded: 3,
  columns: [
    ["Tier", (model) => tier(model.tier)],
    ["Provider", (model) => providersOf(model).join(", ")],
    ...FACTS,
    ["Input", (model) => rateCell(model.pricing, "input"), "number"],
    ["Output", (model) => rateCell(model.pricing, "output"), "number"],
  ],
  sections,
  valuesOf,
  bodyOf,
};
