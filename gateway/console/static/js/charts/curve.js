// Quality against cost: a line for each way of routing, a point for each model, and the dial.

import { fill, h, svg } from "../lib/dom.js";
import { legend, ticks } from "./parts.js";

const HEIGHT = 320;
const LABEL_WIDTH = 64;
const MARGIN = { top: 16, right: 24, bottom: 44, left: 52 };

/**
 * `lines` is [{ name, className, points }] and `singles` [{ name, className, cost, quality }]. A
 * point is { cost, quality }. `mark` puts a ring on one point of the first line.
 */
export function curveChart({ label, lines, singles, costTitle, showCost }) {
  const every = [...lines.flatMap((line) => line.points), ...singles];
  const costs = ticks(Math.max(...every.map((point) => point.cost)), 0.001);
  const least = Math.min(Math.floor(Math.min(...every.map((each) => each.quality)) * 10) / 10, 0.9);
  const most = Math.max(...every.map((point) => point.quality));
  const qualities = ticks(most - least, 0.01).map((level) => level + least);
  const bottom = HEIGHT - MARGIN.bottom;
  const canvas = svg("svg", { height: HEIGHT, "aria-hidden": "true" });
  const plot = h("div.plot.curve", { role: "img", "aria-label": label }, canvas);
  let marked = 0;

  function draw() {
    const right = Math.max(plot.clientWidth - MARGIN.right, MARGIN.left + 1);
    const x = (cost) => MARGIN.left + (cost / costs.at(-1)) * (right - MARGIN.left);
    const y = (quality) =>
      bottom - ((quality - least) / (qualities.at(-1) - least)) * (bottom - MARGIN.top);
    const stride = Math.ceil(LABEL_WIDTH / (x(costs[1]) - x(0)));
    const text = (at, anchor, content) => svg("text", { ...at, "text-anchor": anchor }, content);
    const dot = (selector, { cost, quality }, r, className) =>
      svg(selector, { cx: x(cost), cy: y(quality), r, class: className });
    const level = (quality) => [
      svg("line.grid", { x1: MARGIN.left, x2: right, y1: y(quality), y2: y(quality) }),
      text({ x: MARGIN.left - 8, y: y(quality) + 4 }, "end", quality.toFixed(2)),
    ];
    const path = ({ className, points }) => [
      svg("polyline", {
        class: className,
        points: points.map((point) => `${x(point.cost)},${y(point.quality)}`).join(" "),
      }),
      points.map((point) => dot("circle.mark", point, 2.5, className)),
    ];
    fill(
      canvas,
      qualities.map(level),
      costs
        .filter((_, at) => at % stride === 0)
        .map((cost) => text({ x: x(cost), y: bottom + 18 }, "middle", showCost(cost))),
      text({ x: right, y: HEIGHT - 4 }, "end", costTitle),
      text({ x: -MARGIN.top, y: 10, transform: "rotate(-90)" }, "end", "Quality"),
      lines.toReversed().map(path),
      singles.map((single) => dot("circle.mark", single, 5.5, single.className)),
      dot("circle.ring", lines[0].points[marked], 9),
    );
  }

  function mark(at) {
    marked = at;
    draw();
  }

  new ResizeObserver(draw).observe(plot);
  return { element: h("figure", plot, legend([...lines, ...singles])), mark };
}
