// What is left, and when it resets.

import { PACK_COLUMNS } from "../accounts/pack-columns.js";
import { datesOf, daysOf, part } from "../accounts/parts.js";
import { zone } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { count, day } from "../lib/format.js";
import { tableOfPages } from "../lib/table.js";
import { card, heading, money, quiet, stats } from "../lib/widgets.js";
import { limitMeter, usedUpNotices } from "../setup/quota.js";
import { get } from "./api.js";

export async function overviewPage(me) {
  const [{ total }, packs] = await Promise.all([
    get("/usage", { by: "month", members: true }),
    tableOfPages("Packs", PACK_COLUMNS, (paging) => get("/packs", paging)),
  ]);
  const isOwn = ({ account }) => account === me.user;
  const whose = (limit) =>
    limit.key_id ? "this key" : isOwn(limit) ? "your account" : limit.account;
  const title = (limit) =>
    limit.key_id ? "This key" : isOwn(limit) ? "Your account" : `Shared with ${limit.account}`;
  const meters = me.limits.map((limit) => limitMeter(title(limit), limit));
  const period = datesOf(me.period);
  return [
    heading("Overview", `You are on the plan ${me.plan}. Times are in ${zone()}.`),
    usedUpNotices(me.limits, whose),
    stats(
      ["This period", money(total.cost_usd), daysOf(period)],
      ["Today", money(me.spend_usd.day)],
      ["Requests", count(total.requests), "in this period"],
      ["Next period", day(period.end)],
    ),
    card("Limits", meters.length ? h("div.grid.even", meters) : quiet("None applies.")),
    packs && part("Packs", packs),
  ];
}
