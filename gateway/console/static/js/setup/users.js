import { select } from "../forms/inputs.js";
import { at, call, get, may, namesOf } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import * as ui from "../lib/widgets.js";
import { recentRefusals } from "../pages/refusals.js";
import { creditButton, creditsCard, creditsOf } from "./credits.js";
import { edit, entriesPage, mayEdit } from "./entries.js";
import { newKeyButton, keysTable } from "./keys.js";
import { limitMeter } from "./quota.js";

const SPEND = { day: "Today", week: "This week", month: "This month", total: "In all" };

async function sections() {
  const plans = await namesOf("plans");
  const plan = (blank) => (value) => select(value, plans, blank);
  return {
    User: { plan: ["Plan", "", plan("Choose…")] },
    "End users, for a backend with a service key": {
      end_user_plan: ["Plan of new end users", "", plan("the same")],
      max_end_users: ["Most end users"],
    },
  };
}

export const USERS = {
  kind: "users",
  noun: "user",
  shape: "UserSpec",
  subtitle: "Who is billed. Open one for their quota, credit and keys.",
  emptyText: "A user has a plan and any number of keys. Add a plan first.",
  lossOf: () => "Their captures and stored responses go for good. Their ledger rows stay.",
  named: ({ name }) => ui.link(name, "users", name),
  columns: [
    ["Plan", (user) => user.plan],
    ["End user of", ({ owner }) => owner && ui.link(owner, "users", owner), "wide"],
    ["Traffic", ({ name }) => ui.link("Requests", "requests", null, { user: name }), "number"],
  ],
  sections,
};

export const usersPage = () => entriesPage(USERS);

export async function userPage({ name }) {
  const [user, quota, keys, credits, refusals] = await Promise.all([
    get(at`/users/${name}`),
    get(at`/users/${name}/quota`),
    keysTable(name),
    creditsOf(name),
    recentRefusals(name),
  ]);
  const whose = ({ account = name }) => (account === name ? "" : ` of ${account}`);
  const meterOf = (limit) => limitMeter(`${words(limit.then)} limit${whose(limit)}`, limit);
  const limits = quota.limits.map(meterOf);
  const spend = Object.entries(SPEND).map(([span, label]) => [
    label,
    ui.money(quota.spend_usd[span]),
  ]);
  return [
    ui.heading(
      name,
      `On the plan ${user.plan}, with models up to the ${quota.max_tier} tier.`,
      ui.linkButton("Requests", "requests", null, { user: name }),
      ui.linkButton("Spending", "spending", null, { user: name }),
      may("DELETE /users/{}/captures") && ui.button("Erase captures", () => eraseCaptures(name)),
      ui.button(mayEdit(USERS, user) ? "Edit" : "View settings", () => edit(USERS, user)),
      creditButton(name),
      newKeyButton(name),
    ),
    refusals,
    ui.stats(...spend),
    h(
      "div.grid.even",
      ui.card("Limits", limits.length ? h("div.stack", limits) : ui.quiet("None applies.")),
      creditsCard(credits, quota),
    ),
    keys ?? ui.card("Keys", ui.quiet("They have no key yet.")),
  ];
}

function eraseCaptures(name) {
  const consequence = "The captured text of their requests goes for good. Their ledger rows stay.";
  confirmThen(`Erase the captures of ${name}?`, consequence, "Erase", async () => {
    const { erased } = await call("DELETE", at`/users/${name}/captures`);
    ui.toast(`Erased ${erased}.`);
  });
}
