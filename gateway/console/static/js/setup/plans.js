import { select } from "../forms/inputs.js";
import { currencies, modelList, SERVICE, tier } from "./common.js";
import { entriesPage } from "./entries.js";
import { limitBadges, planLimitList } from "./limits.js";
import { ratesCard } from "./rates.js";

async function sections() {
  const [allowed, codes] = await Promise.all([modelList(), currencies()]);
  return {
    Plan: {
      max_tier: ["Highest tier"],
      markup: ["Markup", "Users pay the provider's price times this."],
      max_concurrency: ["Requests at once", "For each user. Blank is no limit."],
      currency: ["Currency", "Any with an exchange rate.", (code) => select(code, codes, "USD")],
      limits: ["Limits", "A request must fit each of them.", planLimitList],
      models: ["Only for", "With none, every model up to the highest tier.", allowed],
      self_service: ["Users may make and revoke their own keys"],
    },
    Requests: {
      ...SERVICE,
      allow_fields: ["Costly fields allowed", "Such as service_tier, web_search."],
    },
    "Users' own accounts": {
      own_keys: ["May bring provider keys"],
      own_base_urls: ["May bring base URLs"],
      own_keys_first: ["Let auto choose among theirs first"],
      own_key_fallback: ["Fall back on yours when theirs fail"],
    },
  };
}

export const PLANS = {
  kind: "plans",
  noun: "plan",
  shape: "PlanSpec",
  subtitle: "What users may spend, and what happens when they have.",
  emptyText: "A plan can move a user to cheaper models at one limit, and stop them at another.",
  columns: [
    ["Limits", limitBadges, "wide"],
    ["Highest tier", (plan) => tier(plan.max_tier)],
    ["Markup", (plan) => `× ${plan.markup}`, "number"],
  ],
  sections,
};

export const plansPage = () => Promise.all([entriesPage(PLANS), ratesCard()]);
