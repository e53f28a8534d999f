// Exchange rates, which plans and prices in other currencies use.

import { fieldError, openForm } from "../forms/form.js";
import { text } from "../forms/inputs.js";
import { at, call, get, may } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { refresh } from "../lib/navigation.js";
import { table } from "../lib/table.js";
import { badge, button, card, quiet } from "../lib/widgets.js";
import { isFromFile } from "./entries.js";

const ratesNow = async () => (await get("/exchange-rates")).data;

function actionsOf(rate) {
  if (isFromFile(rate)) return badge([icon("lock"), "file"]);
  return [
    may("PUT /exchange-rates/{}") && button("Edit", () => setRate(rate), "small"),
    " ",
    may("DELETE /exchange-rates/{}") && button("Delete", () => remove(rate), "small"),
  ];
}

const COLUMNS = [
  ["Currency", (each) => h("code", each.currency), "wide"],
  ["A dollar buys", (each) => each.rate, "number"],
  ["Action", actionsOf, "number"],
];

export async function ratesCard() {
  const rates = await ratesNow();
  const add = may("PUT /exchange-rates/{}") && button("Add rate", () => setRate());
  const none = quiet("With a rate, a plan or a price can be in another currency than dollars.");
  return card("Exchange rates", rates.length ? table("Exchange rates", COLUMNS, rates) : none, add);
}

function setRate(known) {
  async function save({ currency = known?.currency, rate }) {
    if (known && rate === undefined) return;
    if (!/^[A-Za-z]{3}$/.test(currency ?? ""))
      throw fieldError("currency", "Give three letters, such as EUR.");
    const code = currency.toUpperCase();
    const stored = (await ratesNow()).find((each) => each.currency === code);
    if (!known && stored) throw fieldError("currency", `It has a rate already, of ${stored.rate}.`);
    if (known && stored && stored.rate !== known.rate) {
      throw Object.assign(new Error("It has changed."), { newer: (known = stored) });
    }
    await call("PUT", at`/exchange-rates/${code}`, { body: { rate } });
  }

  const hint = "It applies from the next request. Earlier calls keep the rate of their time.";
  const fields = {
    ...(!known && { currency: ["Currency", "Its code, such as EUR.", text] }),
    rate: ["A dollar buys", hint],
  };
  const title = known ? `Rate of ${known.currency}` : "New exchange rate";
  const form = { title, shape: "ExchangeRateSpec", values: known, sections: { Rate: fields } };
  return openForm({ ...form, save, after: refresh });
}

function remove({ currency }) {
  const consequence = "Ledger rows keep the rate of their time.";
  confirmThen(`Delete the rate of ${currency}?`, consequence, "Delete rate", async () => {
    await call("DELETE", at`/exchange-rates/${currency}`);
    refresh();
  });
}
