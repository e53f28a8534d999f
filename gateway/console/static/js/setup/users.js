import { branch } from "../accounts/tree.js";
import { day, select, text } from "../forms/inputs.js";
import { mapping } from "../forms/lists.js";
import { namesOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";
import { addButton, entriesList } from "./entries.js";
import { limitBadges, limitList } from "./limits.js";
import { userName } from "./searching.js";

const VIEWS = { list: "All users", tree: "Teams" };

function pairOf(key, value) {
  const orBlank = (control) => ({ ...control, read: () => control.read() ?? "" });
  return { key: ["Field", orBlank(text(key))], value: ["Value", orBlank(text(value))] };
}

async function sections() {
  const plans = await namesOf("plans");
  const plan = (blank) => (value) => select(value, plans, blank);
  const anchor =
    "Periods begin on this day of each month. Blank is the parent's, or the day they were added.";
  return {
    User: {
      plan: ["Plan", "", plan("Choose…")],
      parent: ["Parent", "A team, whose limits apply to this user too.", userName],
      anchor: ["Billing anchor", anchor, day],
      limits: ["Limits", "Beside those of the plan.", limitList],
      metadata: [
        "Metadata",
        "For your own use. Search finds it.",
        (all) => mapping(all, "field", pairOf),
      ],
      disabled: [
        "Disabled",
        "Their requests, and their members', are refused. Nothing is deleted.",
      ],
    },
    "End users, for a backend with a service key": {
      end_user_plan: ["Plan of new end users", "", plan("the same")],
      max_end_users: ["Most end users"],
    },
  };
}

const userLink = (name) => name && ui.link(name, "users", name);

export const USERS = {
  kind: "users",
  noun: "user",
  shape: "UserSpec",
  subtitle: "Who is billed. Open one for their limits, packs, statements and keys.",
  emptyText: "A user has a plan and any number of keys. Add a plan first.",
  lossOf: () => "Their captures and stored responses go for good. Their ledger rows stay.",
  named: ({ name, disabled }) => [userLink(name), disabled && ui.badge("disabled", "bad")],
  columns: [
    ["Plan", (user) => user.plan],
    [
      "Under",
      ({ parent, owner }) => [parent, owner].map((name) => name && h("div", userLink(name))),
    ],
    ["Own limits", (user) => user.limits.length > 0 && limitBadges(user), "wide"],
    ["Traffic", ({ name }) => ui.link("Requests", "requests", null, { user: name }), "number"],
  ],
  sections,
};

async function teams() {
  const tree = await branch();
  const how = "Give a user a parent, and what they spend counts against the parent's limits too.";
  return tree ? h("div.card", tree) : ui.empty("users", "No teams yet", how);
}

export async function usersPage({ query }) {
  const view = query.view === "tree" ? "tree" : "list";
  const tab = ([name, title]) => {
    const address = href("users", null, name === "list" ? {} : { view: name });
    return h("a", { href: address, "aria-current": name === view && "page" }, title);
  };
  return [
    ui.heading("Users", USERS.subtitle, addButton(USERS)),
    h(
      "div.tabs",
      { role: "group", "aria-label": "Views of users" },
      Object.entries(VIEWS).map(tab),
    ),
    await (view === "tree" ? teams() : entriesList(USERS)),
  ];
}
