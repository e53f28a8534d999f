// One user's page, and the page of one of their statements.

import { at, call, download, get, may } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { count, date, plural } from "../lib/format.js";
import { href } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";
import { latestRefusals } from "../pages/refusals.js";
import { shareBar } from "../pages/spending.js";
import { creditButton, creditsCard, creditsOf } from "../setup/credits.js";
import { create, edit, mayEdit } from "../setup/entries.js";
import { keysTable, newKeyButton } from "../setup/keys.js";
import { USERS } from "../setup/users.js";
import { packsPart } from "./packs.js";
import { datesOf, daysOf, part } from "./parts.js";
import { standingOf } from "./standing.js";
import { describeStatement, statementBody, statementsPart } from "./statements.js";
import { branch } from "./tree.js";

const SPEND = { day: "Today", week: "This week", month: "This month", total: "In all" };
const RANKED = 5;
const CSV = { format: "csv" };

const userLink = (name) => ui.link(name, "users", name);

export const userPage = ({ name, query }) =>
  query.statement ? statementPage(name, query.statement) : accountPage(name);

async function accountPage(name) {
  const [user, quota, { line }, keys, refusals] = await Promise.all([
    get(at`/users/${name}`),
    get(at`/users/${name}/quota`),
    get("/accounts", { under: name, limit: 1 }),
    get("/keys", { user: name, limit: 1000 }),
    latestRefusals(name),
  ]);
  const rank = (by) =>
    get("/spending", { user: name, members: true, by, since: quota.period.start, limit: RANKED });
  const [[notices, limits], models, spenders, members, packs, statements, credits, keyList] =
    await Promise.all([
      standingOf({ quota, line, keys: keys.data, refusals }),
      rank("model"),
      rank("user"),
      line[0].members > 0 ? branch([name]) : null,
      packsPart(name),
      statementsOf(name),
      creditsOf(name),
      keysTable(name),
    ]);
  const isTeam = members || spenders.data.some((each) => each.name !== name);
  const spend = Object.entries(SPEND).map(([span, label]) => [
    label,
    ui.money(quota.spend_usd[span]),
  ]);
  const addMember =
    may("PUT /users/{}") &&
    ui.button("Add member", () => create(USERS, { values: { parent: name } }));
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
    notices,
    ui.stats(
      ["This period", ui.money(models.totals.cost_usd), isTeam && "with their members"],
      ...spend,
    ),
    limits,
    h(
      "div.grid.even",
      ui.card("Account", factsOf(user, quota, line), !members && addMember),
      isTeam && ranking("Who spent most", spenders, "user", userLink),
      ranking("Dearest models", models, "model", (model) => ui.clamped(model)),
    ),
    packs,
    part("Keys", keyList, "They have no key yet."),
    statements,
    members && ui.card("Members", members, addMember),
    creditsCard(credits, quota),
  ];
}

function factsOf({ plan, metadata }, { period }, [{ members }, ...above]) {
  const dates = datesOf(period);
  const pair = ([key, value]) => h("div", h("span.muted", `${key}: `), value);
  const pairs = Object.entries(metadata);
  return ui.facts({
    Plan: ui.link(plan, "plans", plan),
    "Billing period": daysOf(dates),
    Renews: date(dates.end),
    "Counts against": above.length > 0 && above.map((each) => h("div", userLink(each.name))),
    Members: members > 0 && count(members),
    Metadata: pairs.length > 0 && pairs.map(pair),
  });
}

function ranking(title, { data, totals, count: all }, noun, named) {
  const item = ({ name, cost_usd }) =>
    h(
      "div",
      h("div.line", h("span", named(name)), ui.money(cost_usd)),
      shareBar(cost_usd, totals.cost_usd),
    );
  const rest = all > data.length ? ` The statement has all ${plural(all, noun)}.` : "";
  const body = [
    h("div.stack.tight", data.map(item)),
    h("p.footnote", `In this billing period.${rest}`),
  ];
  return ui.card(title, data.length ? body : ui.quiet("Nothing was spent in this billing period."));
}

function statementsOf(name) {
  const path = at`/users/${name}/statements`;
  return statementsPart(
    (paging) => get(path, paging),
    (statement) => href("users", name, { statement }),
    ui.button("Export CSV", () => download(path, CSV, `statements-${name}.csv`)),
  );
}

async function statementPage(name, start) {
  const path = at`/users/${name}/statements/${start}`;
  const statement = await get(path);
  return [
    ui.heading(
      `Statement ${statement.number}`,
      ["Of ", userLink(name), ", for ", describeStatement(statement)],
      ui.button("Export CSV", () => download(path, CSV, `statement-${name}-${start}.csv`)),
    ),
    await statementBody(statement, (paging) => get(path, paging), userLink),
  ];
}

function eraseCaptures(name) {
  const consequence = "The captured text of their requests goes for good. Their ledger rows stay.";
  confirmThen(`Erase the captures of ${name}?`, consequence, "Erase", async () => {
    const { erased } = await call("DELETE", at`/users/${name}/captures`);
    ui.toast(`Erased ${erased}.`);
  });
}
