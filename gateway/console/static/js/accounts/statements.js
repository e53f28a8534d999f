// Statements, as a list and one by one. The portal shows them too, so each is given its source.
// Amounts are exact, so that the lines add up to the total.

import { h } from "../lib/dom.js";
import { count, usd } from "../lib/format.js";
import { tableOfList, tableOfPages } from "../lib/table.js";
import { notice, stats, status } from "../lib/widgets.js";
import { badges, inCurrency } from "../setup/common.js";
import { daysOf, part } from "./parts.js";

const stateOf = ({ closed }) => (closed ? status("closed", "plain") : status("open", "good"));

const amounts = (currencyOf) => [
  ["Plan paid", (line) => inCurrency(line.plan_amount, currencyOf(line)), "number"],
  ["Packs paid", (line) => inCurrency(line.pack_amount, currencyOf(line)), "number"],
  ["Total", (line) => h("strong", inCurrency(line.amount, currencyOf(line))), "number"],
];

const REQUESTS = ["Requests", (line) => count(line.requests), "number"];
const TOKENS = ["Tokens", (line) => count(line.input_tokens + line.output_tokens), "number"];

/** `read` is given { limit, after }. `hrefOf` gives the address of the one with that start. */
export async function statementsPart(read, hrefOf, ...actions) {
  const columns = [
    ["Period", (each) => h("a", { href: hrefOf(each.start) }, daysOf(each))],
    ["State", stateOf],
    ["Plan", (each) => each.plan],
    REQUESTS,
    ...amounts((each) => each.currency),
  ];
  const listed = await tableOfPages("Statements", columns, read).catch((error) => {
    if (error.status !== 503) throw error;
    return notice("warn", error.message); // they are still being made, after an upgrade
  });
  return part("Statements", listed, "There is none yet.", actions);
}

export const describeStatement = (statement) =>
  `${daysOf(statement)}. ${statement.closed ? "It is closed, and will not change." : "It is still open."}`;

/** `read` is given { limit, after }, for its members. `named` gives the cell of one. */
export async function statementBody(statement, read, named = (name) => name) {
  const { user, currency, by_member, by_model, by_tag, packs } = statement;
  const money = (value) => inCurrency(value, currency);
  const other = (text) => h("span.muted", text);
  const columns = (title, cell) => [
    [title, cell, "wide"],
    REQUESTS,
    TOKENS,
    ...amounts(() => currency),
  ];
  const dearest = (lines) => lines.toSorted((one, next) => next.amount - one.amount);
  const section = async (title, all, lines) =>
    lines.length > 0 && part(title, await tableOfList(title, all, lines));

  async function members(paging) {
    const page = await read(paging);
    return { data: page.by_member, next: page.next };
  }

  async function byMember() {
    const all = columns("User", (line) => named(line.user));
    if (statement.next != null)
      return part("By member", await tableOfPages("By member", all, members));
    return (
      by_member.some((line) => line.user !== user) && section("By member", all, dearest(by_member))
    );
  }

  const tagsOf = ({ tags }) =>
    tags?.length ? badges(tags) : other(tags ? "no tag" : "all others");
  const ofPacks = [
    ["Pack", ({ id }) => (id == null ? other("other packs") : h("code", id)), "wide"],
    ["Dollars", (line) => usd(line.pack_usd), "number"],
    ["Tokens", (line) => count(line.pack_tokens), "number"],
  ];
  const { converted_usd, converted_at_rate: rate, input_tokens, output_tokens } = statement;
  return [
    stats(
      ["Total", money(statement.amount), currency !== "USD" && usd(statement.cost_usd)],
      ["Plan paid", money(statement.plan_amount), statement.plan],
      ["Packs paid", money(statement.pack_amount)],
      [
        "Requests",
        count(statement.requests),
        `${count(input_tokens)} tokens in, ${count(output_tokens)} out`,
      ],
    ),
    +converted_usd !== 0 &&
      rate &&
      notice(
        "plain",
        `${usd(converted_usd)} of it had no rate at the time, and is converted at ${rate}.`,
      ),
    await Promise.all([
      byMember(),
      section(
        "By model",
        columns("Model", (line) => line.model ?? other("all others")),
        dearest(by_model),
      ),
      by_tag.some(({ tags }) => tags?.length !== 0) &&
        section("By tag", columns("Tags", tagsOf), dearest(by_tag)),
      section("By pack", ofPacks, packs),
    ]),
  ];
}
