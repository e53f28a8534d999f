// Which deployment is unhealthy, and why.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, moment, words } from "../lib/format.js";
import { refresh } from "../lib/navigation.js";
import { pagedTable, table } from "../lib/table.js";
import * as ui from "../lib/widgets.js";

const TONES = { failing: "bad", absent: "bad", cooldown: "warn", unsteady: "warn" };

const ADVICE = {
  bad_key: "Replace the provider's key.",
  no_credit: "Add credit at the provider.",
  throttled: "Add a key or a deployment, or lower the provider's concurrency.",
  unreachable: "Check the provider's base URL, and that its server is up.",
  timeout: "Raise its timeouts, if its answers are long.",
  refused: "Check the model's id at the provider.",
  forbidden: "Check that the key may use this model.",
};

export const isUnwell = ({ state }) => state in TONES;

export const stateOf = ({ state }) =>
  ui.status(state, TONES[state] ?? (state === "healthy" ? "good" : "plain"));

function why(deployment) {
  const { reason, failures, last_failure: last, skipped_until, model } = deployment;
  const cause = last && `${words(last.outcome)} at ${moment(last.at)}: ${last.cause}`;
  const failed = ui.link("Its requests", "requests", null, { q: model });
  return [
    h("p", reason, skipped_until && ` It is skipped until ${moment(skipped_until)}.`),
    last && (failures ? h("p.error", cause) : h("p.hint", `Earlier: ${cause}`)),
    failures > 0 && h("p.hint", ADVICE[last.outcome], " ", failed),
  ];
}

const DEPLOYMENTS = [
  ["Model", ({ model }) => ui.link(model, "models", model)],
  ["Provider", ({ provider }) => ui.link(provider, "providers", provider)],
  ["State", stateOf],
  ["Why", why, "wide"],
  ["Last success", ({ last_success_at: at }) => at && moment(at), "number"],
];

const PROVIDERS = [
  ["Name", ({ name }) => ui.link(name, "providers", name), "wide"],
  ["Keys in cooldown", (each) => `${each.keys_resting} of ${each.keys}`, "number"],
  ["Running", (each) => count(each.running), "number"],
  [
    "Most at once",
    (each) => (each.max_concurrency ? count(each.max_concurrency) : "any"),
    "number",
  ],
  ["Queued", (each) => count(each.queued), "number"],
];

export async function healthPage() {
  const [deployments, { providers }] = await Promise.all([
    pagedTable("Deployments", DEPLOYMENTS, "/health/deployments"),
    get("/overview"),
  ]);
  const subtitle = "What the worker that answered has seen since it started, the worst first.";
  const next = ui.linkButton("Go to models", "models");
  return [
    ui.heading("Health", subtitle, ui.button("Refresh", refresh)),
    deployments ?? ui.empty("health", "No models yet", "Each one's health appears here.", next),
    providers.length > 0 && ui.card("Providers now", table("Providers", PROVIDERS, providers)),
  ];
}
