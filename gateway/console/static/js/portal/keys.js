// A user's own keys. The API sees to it that a new one is no wider than the one signed in with.

import { openForm } from "../forms/form.js";
import { checkbox, commaList, decimal, localTime, select, text } from "../forms/inputs.js";
import { at } from "../lib/api.js";
import { zone } from "../lib/clock.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { date } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { refresh } from "../lib/navigation.js";
import { tableOfList } from "../lib/table.js";
import { badge, button, empty, heading, notice } from "../lib/widgets.js";
import { isLive, reachOf, reveal, stateOf } from "../setup/keys.js";
import { periodOf } from "../setup/limits.js";
import { call, get, signOut } from "./api.js";

const WINDOWS = ["day", "week", "month", "period", "total"].map((each) => [each, periodOf(each)]);

const marksOf = (key) => [key.is_current && badge("this key"), key.service && badge("service")];

const COLUMNS = [
  ["Key", (key) => h("div.named", h("code", key.id), marksOf(key))],
  ["Label", (key) => key.label, "wide"],
  ["May use", reachOf],
  ["Made", (key) => date(key.created_at)],
  ["Expires", (key) => (key.expires_at ? date(key.expires_at) : "never")],
  ["State", stateOf],
  ["Action", (key) => isLive(key) && button("Revoke", () => revoke(key), "small"), "number"],
];

export async function keysPage(me) {
  if (!me.self_service) {
    const why = "Your plan does not let you manage keys. Ask whoever gave you this one.";
    return [heading("Keys"), empty("lock", "Keys are made for you", why)];
  }
  const keys = (await get("/keys")).data.reverse();
  keys.sort((one, other) => isLive(other) - isLive(one));
  const maker = keys.find((key) => key.is_current);
  const mayMake = maker.limits.length === 0;
  const add = mayMake && button([icon("add"), "Make a key"], () => make(maker), "primary");
  return [
    heading("Keys", "What your applications send as their API key. Each bills your account.", add),
    !mayMake && notice("plain", "This key has limits of its own, so it cannot make others."),
    await tableOfList("Keys", COLUMNS, keys),
  ];
}

function make(maker) {
  const latest = maker.expires_at ? `${date(maker.expires_at)}, as this key` : "never";
  const allowed = maker.models?.join(", ") ?? "all that you may use";
  const fields = {
    label: ["Label", "To tell it from your other keys.", text],
    expires_at: ["Expires", `In ${zone()}. Blank is ${latest}.`, localTime],
    models: ["Only for", `Models, with commas. Blank is ${allowed}.`, commaList],
    usd: ["Spending limit", "In dollars, for the new key alone. Blank is none.", decimal],
    window: ["The limit counts", "", (value) => select(value, WINDOWS)],
    ...(maker.service && { service: ["Service key", "For a backend with end users.", checkbox] }),
  };
  const values = { window: "month" };

  function save({ usd, window = values.window, ...body }) {
    return call("POST", "/keys", { body: { ...body, limits: usd ? [{ window, usd }] : [] } });
  }

  function after({ key }) {
    refresh();
    reveal(key);
  }

  const keyOf = (param) => (param.startsWith("limits") ? "usd" : param);
  return openForm({ title: "New key", values, sections: { Key: fields }, keyOf, save, after });
}

function revoke({ id, label, is_current }) {
  const consequence = [
    `The key${label ? ` labelled ${label}` : ""} stops working at once, for good.`,
    is_current ? "You signed in with it, so you will need another key to come back." : "",
  ];
  confirmThen(`Revoke ${id}?`, consequence.join(" "), "Revoke key", async () => {
    await call("DELETE", at`/keys/${id}`);
    if (is_current) signOut("You revoked the key that you signed in with.");
    else refresh();
  });
}
