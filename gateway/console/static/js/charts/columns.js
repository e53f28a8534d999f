// Stacked columns over time. The pointer or the arrow keys pick a column for the tooltip.

import { fill, h, svg } from "../lib/dom.js";
import { legend, swatch, ticks, tip } from "./parts.js";

const HEIGHT = 220;
const MARGIN = { top: 10, right: 4, bottom: 24, left: 56 };
const LABEL_WIDTH = 76;

/**
 * `series` is [{ name, className, values }], with a value for each of `times`. `show` has a
 * function for each kind of text: `tick` and `value` of amounts, `time` and `title` of times.
 */
export function columnChart({ label, times, series, show, finest }) {
  const sumAt = (at, some = series) => some.reduce((sum, { values }) => sum + +values[at], 0);
  const levels = ticks(Math.max(...times.map((_, at) => sumAt(at))), finest);
  const bottom = HEIGHT - MARGIN.bottom;
  const y = (value) => bottom - (value / levels.at(-1)) * (bottom - MARGIN.top);
  const x = (at) => MARGIN.left + at * band;

  const canvas = svg("svg", { height: HEIGHT, "aria-hidden": "true" });
  const cursor = svg("rect.cursor", { y: MARGIN.top, height: bottom - MARGIN.top });
  const tooltip = h("div.tooltip", { role: "status" });
  let band = 0;
  let picked = times.length - 1;

  const level = (value) => [
    svg("line.grid", { x1: x(0), x2: x(times.length), y1: y(value), y2: y(value) }),
    svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, show.tick(value)),
  ];

  /** A label where the text changes, so that a day is named once, if there is room for it. */
  function timeLabels() {
    const texts = times.map(show.time);
    let free = 0;
    return texts.map((text, at) => {
      const middle = x(at + 0.5);
      if (text === texts[at - 1] || middle < free || middle + 16 > x(times.length)) return null;
      free = middle + LABEL_WIDTH;
      return svg("text", { x: middle, y: HEIGHT - 6, "text-anchor": "middle" }, text);
    });
  }

  function column(_, at) {
    const width = Math.min(band * 0.72, 48);
    return series.map(({ className, values }, index) => {
      const top = y(sumAt(at, series.slice(0, index + 1)));
      const box = { x: x(at + 0.5) - width / 2, y: top, width, height: bottom - y(+values[at]) };
      return box.height > 0 && svg("rect.mark", { class: className, rx: 1.5, ...box });
    });
  }

  function draw() {
    band = Math.max(plot.clientWidth - MARGIN.left - MARGIN.right, 1) / times.length;
    fill(canvas, cursor, levels.map(level), timeLabels(), times.map(column));
  }

  function pick(at) {
    picked = Math.max(0, Math.min(at, times.length - 1));
    cursor.setAttribute("x", x(picked));
    cursor.setAttribute("width", band);
    const line = ({ name, className, values }) => [
      [swatch(className), name],
      show.value(values[picked]),
    ];
    fill(tooltip, tip(show.title(times[picked]), series.map(line)));
    const beside =
      picked < times.length / 2 ? x(picked + 1) + 6 : x(picked) - tooltip.offsetWidth - 6;
    const furthest = plot.clientWidth - tooltip.offsetWidth;
    tooltip.style.left = `${Math.max(Math.min(beside, furthest), 0)}px`;
  }

  function onkeydown(event) {
    const to = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    pick(to);
  }

  const point = ({ clientX }) =>
    pick(Math.floor((clientX - plot.getBoundingClientRect().left - MARGIN.left) / band));
  // A finger that taps does not move first.
  const handlers = {
    onkeydown,
    onfocus: () => pick(picked),
    onpointerdown: point,
    onpointermove: point,
  };
  const name = `${label}. The arrow keys read each column.`;
  const plot = h("div.plot", { tabindex: 0, role: "group", "aria-label": name, ...handlers });
  new ResizeObserver(draw).observe(plot);
  return h("figure", fill(plot, canvas, tooltip), legend(series));
}
