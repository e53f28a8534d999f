// From an empty gateway to a routed answer, in four steps. Each is ticked by what the gateway has.

import { at, call, entriesOf, find, get, may, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural, usd } from "../lib/format.js";
import { markdown } from "../lib/markdown.js";
import { refresh } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";
import { create } from "./entries.js";
import { reveal } from "./keys.js";
import { MODELS } from "./models.js";
import { PLANS } from "./plans.js";
import { testProvider } from "./provider-test.js";
import { PROVIDERS } from "./providers.js";
import { USERS } from "./users.js";

const STARTER = "starter"; // the user that the first start makes
const QUESTION = "Write a haiku about ledgers.";
const MOST_PROVIDERS = 3;

export async function firstStartPage() {
  const firstOf = async (path, query) => (await get(path, { limit: 1, ...query })).data[0];
  const [providers, models, plan, starter, anyone] = await Promise.all([
    ...["providers", "models"].map(entriesOf),
    ...[firstOf("/plans"), find(`/users/${STARTER}`), firstOf("/users")],
  ]);
  const user = (starter ?? anyone)?.name;
  const key = user && (await firstOf("/keys", { user }));
  const steps = [
    providerStep(providers),
    modelStep(providers, models),
    keyStep(plan, user, key),
    answerStep(models.length > 0 && user),
  ];
  const next = steps.findIndex((step) => !step.isDone);
  const mayAct = may("PUT /providers/{}");
  const item = ({ title, isDone, body, actions }, at) =>
    h(
      "li.card",
      { "aria-current": at === next && "step" },
      h("header", h("h2", `${at + 1}. ${title}`), isDone && ui.status("done", "good")),
      h("div.stack.tight", body, mayAct && h("div.actions", actions(at === next && "primary"))),
    );
  return [
    ui.heading("Get started", "Four steps lead to an answer from the model that suits it."),
    !mayAct && ui.notice("plain", "Your role may not take these steps."),
    h("ol.stack.steps", steps.map(item)),
  ];
}

function providerStep(providers) {
  const after = (provider) => testProvider(PROVIDERS, provider);
  const about = providers.length
    ? `The gateway has ${plural(providers.length, "provider")}.`
    : "Choose a preset and paste its key, or give the address of any OpenAI-compatible server.";
  return {
    title: "Add a provider",
    isDone: providers.length > 0,
    body: h("p", about),
    actions: (tone) => ui.button("Add provider", () => create(PROVIDERS, { after }), tone),
  };
}

function modelStep(providers, models) {
  const tiers = new Set(models.map((model) => model.tier));
  const has = models.length ? `The gateway has ${plural(models.length, "model")}. ` : "";
  const advice = tiers.size < 2 && "With a light and a stronger one, auto can choose between them.";
  const finder = (tone) => (provider) =>
    ui.button(`Find the models of ${provider.name}`, () => testProvider(PROVIDERS, provider), tone);
  return {
    title: "Add its models",
    isDone: models.length > 0,
    body: h("p", has, advice),
    actions: (tone) => [
      providers.slice(0, MOST_PROVIDERS).map(finder(tone)),
      providers.length > 0 && ui.button("Add one by its id", () => create(MODELS)),
    ],
  };
}

function keyStep(plan, user, key) {
  async function makeKey() {
    const body = { label: "made in the console's first steps" };
    const made = await call("POST", at`/users/${user}/keys`, { body });
    refresh();
    reveal(made.key);
  }

  const addUser = () => create(USERS, { values: { plan: plan.name } });
  const [verb, act] = user
    ? [key ? "Make another key" : "Make a key", makeKey]
    : plan
      ? ["Add user", addUser]
      : ["Add plan", () => create(PLANS)];
  const whose = user && [
    "The user ",
    ui.link(user, "users", user),
    key ? " has a key. " : " has none. ",
  ];
  return {
    title: "Give a user a key",
    isDone: Boolean(key),
    body: h("p", whose, "A key bills its user, whose plan sets the limits. It is shown only once."),
    actions: (tone) => ui.button(verb, act, tone),
  };
}

function answerStep(user) {
  const result = ui.slot(h("div.stack.tight", { role: "status" }));
  const body = { model: "auto", messages: [{ role: "user", content: QUESTION }] };
  const command = [
    `curl ${new URL("../v1/chat/completions", location)}`,
    '-H "Authorization: Bearer $KEY" -H "Content-Type: application/json"',
    `-d '${JSON.stringify(body)}'`,
  ];

  async function ask() {
    const response = await send("POST", "/chat/completions", { query: { user }, body });
    const { model, choices } = await response.json();
    const told = (name) => response.headers.get(`x-tallygate-${name}`);
    return [
      ui.notice("good", `auto chose ${model}, and ${user} was charged ${usd(told("cost-usd"))}.`),
      markdown(choices[0].message.content ?? ""),
      ui.link("See why it was chosen", "requests", response.headers.get("x-request-id")),
    ];
  }

  return {
    title: "Ask auto",
    body: [
      h(
        "p",
        "Any OpenAI client works with this address and a key. The button makes the same call.",
      ),
      h("div.passage", h("pre", { tabindex: 0 }, command.join(" \\\n  "))),
      result.element,
    ],
    actions: (tone) => user && ui.button("Ask auto", () => result.show(ask), tone),
  };
}
