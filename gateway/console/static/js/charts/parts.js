// What charts share: rounded ticks, colours, the legend and the tooltip.

import { h } from "../lib/dom.js";

export const COLOURS = 6;

export const colour = (index) => `series-${index % COLOURS}`;

/** The first few have a colour each. The others are grey. */
export const seriesClassAt = (rank) => (rank < COLOURS ? colour(rank) : "series-other");

/** Round values from 0 to the first that is at least `most`, a step of `finest` or more apart. */
export function ticks(most, finest) {
  const rough = Math.max(most / 5, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((times) => times * power).find((size) => size >= rough);
  return Array.from({ length: Math.max(Math.ceil(most / step), 1) + 1 }, (_, at) => at * step);
}

export const swatch = (className) => h("span.swatch", { class: className });

/** Each series is { name, className }. */
export const legend = (series) =>
  h(
    "ul.legend",
    series.map(({ name, className }) => h("li", swatch(className), name)),
  );

/** A title over lines of [label, value]. */
export const tip = (title, lines) => [
  h("strong", title),
  lines.map(([label, value]) => h("div", h("span", label), h("b", value))),
];
