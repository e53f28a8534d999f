// Calls to providers on one time axis, a row for each.

import { h, svg } from "../lib/dom.js";
import { count, duration, usd } from "../lib/format.js";
import { table } from "../lib/table.js";
import { badge, status } from "../lib/widgets.js";
import { colour, legend, ticks, tip } from "./parts.js";

const FAILED = { name: "refused or did not finish", className: "series-bad" };

/**
 * A step is an attempt as the API gives it: its model, purpose, outcome, start_ms, duration_ms,
 * tokens and cost. A `cause` is shown in place of its error. `titleOf` gives the content of its first cell.
 */
export function waterfall(label, steps, titleOf = (step) => step.model) {
  const numbers = new Map(steps.map((step, at) => [step, at + 1]));
  const end = Math.max(...steps.map((step) => step.start_ms + step.duration_ms), 1);
  const marks = ticks(end, 1).filter((ms) => ms <= end);
  const x = (ms) => `${(ms / end) * 100}%`;
  const isOk = (step) => step.outcome === "ok";
  const models = [...new Set(steps.filter(isOk).map((step) => step.model))];
  const series = models.map((name, index) => ({ name, className: colour(index) }));

  const axis = svg(
    "svg.axis",
    { role: "img", "aria-label": "Time" },
    marks.map((ms) => svg("text", { x: x(ms), y: 12 }, ms ? duration(ms) : "0")),
  );

  function lane(step) {
    const { className } = isOk(step) ? series[models.indexOf(step.model)] : FAILED;
    const length = Math.max(step.duration_ms, end / 100); // so that a refusal can be seen
    const [start, width] = [Math.min(step.start_ms, end - length), x(length)];
    const lines = [
      ["Provider", step.provider],
      ["Began after", duration(step.start_ms)],
      ["Took", duration(step.duration_ms)],
    ];
    const drawing = svg(
      "svg",
      { "aria-hidden": "true" },
      marks.map((ms) => svg("line.grid", { x1: x(ms), x2: x(ms), y1: 0, y2: "100%" })),
      svg("rect.mark", { class: className, x: x(start), width, y: 13, height: 14, rx: 3 }),
    );
    return [drawing, h("div.tooltip", tip(step.model, lines))];
  }

  const name = (step) => [
    h(
      "div.named",
      titleOf(step),
      step.purpose !== "answer" && badge(step.purpose),
      !isOk(step) && status(step.outcome),
    ),
    (step.cause ?? step.error) && h("p.error", step.cause ?? step.error),
  ];
  const columns = [
    ["#", (step) => numbers.get(step), "muted"],
    ["Call", name],
    [axis, lane, "lane"],
    ["Time", (step) => duration(step.duration_ms), "number"],
    ["In", (step) => count(step.input_tokens ?? 0), "number"],
    ["Out", (step) => count(step.output_tokens ?? 0), "number"],
    ["Cost", (step) => usd(step.cost_usd ?? "0"), "number"],
  ];
  const key = legend(steps.every(isOk) ? series : [...series, FAILED]);
  return h("figure.waterfall", table(label, columns, steps), key);
}
