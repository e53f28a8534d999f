// The overview's two charts over time.

import { columnChart } from "../charts/columns.js";
import { COLOURS, seriesClassAt } from "../charts/parts.js";
import { fill, h } from "../lib/dom.js";
import { clock, compact, count, day, dayAndClock, roundedUsd, sumUsd, usd } from "../lib/format.js";
import { card, segments } from "../lib/widgets.js";

const DAY_SECONDS = 86_400;

function chartOf({ series: buckets, bucket_seconds }, show, options) {
  const isShort = bucket_seconds < DAY_SECONDS && buckets.length * bucket_seconds < 2 * DAY_SECONDS;
  const title = bucket_seconds < DAY_SECONDS ? dayAndClock : day;
  return columnChart({
    times: buckets.map((bucket) => bucket.start),
    show: { time: isShort ? clock : day, title, ...show },
    ...options,
  });
}

function spendChart(overview, by) {
  const names = overview[`${by}s`].map((share) => share.name);
  const costs = overview.series.map((bucket) => new Map(Object.entries(bucket[`by_${by}`])));
  const seriesOf = (name, members, rank) => ({
    name,
    className: seriesClassAt(rank),
    values: costs.map((cost) => sumUsd(members.map((member) => cost.get(member) ?? "0"))),
  });
  const series = names.slice(0, COLOURS).map((name, rank) => seriesOf(name, [name], rank));
  if (names.length > COLOURS) series.push(seriesOf("others", names.slice(COLOURS), COLOURS));
  const options = { label: `Spend by ${by}`, series, finest: 0.0001 };
  return chartOf(overview, { tick: roundedUsd, value: usd }, options);
}

export function spendCard(overview, { by = "model", splitBy }) {
  const body = h("div", spendChart(overview, by));
  function choose(chosen) {
    splitBy(chosen);
    fill(body, spendChart(overview, chosen));
  }
  const choices = { model: "By model", plan: "By plan" };
  return card("Spend", body, segments("Split the spend", choices, by, choose));
}

export function requestsCard(overview) {
  const plain = (b) => Math.max(b.requests - b.downgrades - b.refused - b.errors, 0);
  const series = [
    ["answered", "series-calm", plain],
    ["downgraded", "series-warn", (bucket) => bucket.downgrades],
    ["refused", "series-other", (bucket) => bucket.refused],
    ["failed", "series-bad", (bucket) => bucket.errors],
  ].map(([name, className, valueOf]) => ({
    name,
    className,
    values: overview.series.map(valueOf),
  }));
  const options = { label: "Requests by outcome", series, finest: 1 };
  return card("Requests", chartOf(overview, { tick: compact, value: count }, options));
}
