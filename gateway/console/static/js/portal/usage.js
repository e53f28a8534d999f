// What was used in a span of time, by day and by one more heading. It takes in the user's members,
// as their limits and statements do.

import { daysOf } from "../accounts/parts.js";
import { columnChart } from "../charts/columns.js";
import { addDays, now, wallClock, zone } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { compact, count, date, day, roundedUsd, usd } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import { tableOfList, tableOfPages } from "../lib/table.js";
import { card, empty, heading, money, segments, slot, stats } from "../lib/widgets.js";
import { rangeOf, spanControl, spanIn } from "../pages/spans.js";
import { get } from "./api.js";

const GROUPS = { model: "Model", day: "Day", key: "Key", tag: "Tag", user: "Member" };
const MOST_DAYS = 400; // in the chart

export async function usagePage(me, { query }) {
  let by = Object.hasOwn(GROUPS, query.by) ? query.by : "model";
  const control = spanControl(spanIn(query), "This billing period");
  const body = slot();
  const load = () => body.show(() => report(me, rangeOf(control.read()), by, change));

  async function change(chosen = by) {
    const isRegrouped = chosen !== by;
    by = chosen;
    remember({ ...control.read(), by: by === "model" ? null : by });
    if ((await load()) && isRegrouped) body.element.querySelector(":checked")?.focus();
  }

  control.element.addEventListener("change", () => change());
  await load();
  return [heading("Usage", `Days are those of ${zone()}.`, control.element), body.element];
}

async function report(me, range, by, regroup) {
  const read = (group, paging) => get("/usage", { ...range, members: true, by: group, ...paging });
  const [days, users, groups] = await Promise.all([
    read("day"),
    read("user", { limit: 2 }),
    read(by),
  ]);
  if (!days.data.length) return empty("spending", "Nothing was used", "Try a longer span of time.");
  const isTeam = users.data.some(({ user }) => user !== me.user);
  const choices = Object.entries(GROUPS).filter(
    ([name]) => name !== "user" || isTeam || by === name,
  );
  const { cost_usd, requests, input_tokens, cached_tokens, output_tokens } = days.total;
  const dates = datesIn(days);
  return [
    stats(
      ["Cost", money(cost_usd), [daysOf(dates), isTeam && ", with your members"]],
      ["Requests", count(requests)],
      ["Input tokens", compact(input_tokens), `${compact(cached_tokens)} of them cached`],
      ["Output tokens", compact(output_tokens)],
    ),
    chartOf(days, dates),
    h("div.actions", segments("Group by", Object.fromEntries(choices), by, regroup)),
    by === "tag" && h("p.muted", "A request counts under each of its tags."),
    await listOf(by, groups, (paging) => read(by, paging)),
  ];
}

function datesIn({ since, until }) {
  const last = Math.min(until ? Date.parse(until) - 1 : Infinity, now());
  return { start: wallClock(since).slice(0, 10), end: addDays(wallClock(last).slice(0, 10), 1) };
}

function chartOf({ data }, { start, end }) {
  const times = [];
  for (let each = start; each < end && times.length <= MOST_DAYS; each = addDays(each, 1)) {
    times.push(each);
  }
  if (times.length < 2 || times.length > MOST_DAYS) return null;
  const costs = new Map(data.map((each) => [each.day, each.cost_usd]));
  const values = times.map((each) => costs.get(each) ?? "0");
  const chart = columnChart({
    label: "Cost by day",
    times,
    series: [{ name: "cost", className: "series-0", values }],
    show: { time: day, title: date, tick: roundedUsd, value: usd },
    finest: 0.0001,
  });
  return card("Cost by day", chart);
}

/** The dearest come first, where one page has them all. */
function listOf(by, { data, next }, read) {
  const named = (each) => (by === "day" ? date(each.day) : (each[by] ?? h("span.muted", "none")));
  const columns = [
    [GROUPS[by], named, "wide"],
    ["Cost", (each) => h("strong", money(each.cost_usd)), "number"],
    ["Requests", (each) => count(each.requests), "number"],
    ["Input tokens", (each) => count(each.input_tokens), "number"],
    ["Output tokens", (each) => count(each.output_tokens), "number"],
  ];
  const label = `Usage by ${GROUPS[by].toLowerCase()}`;
  if (next != null) return tableOfPages(label, columns, read);
  const dearest = (one, other) => other.cost_usd - one.cost_usd;
  return tableOfList(label, columns, by === "day" ? data.toReversed() : data.toSorted(dearest));
}
