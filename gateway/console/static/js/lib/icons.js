import { svg } from "./dom.js";

const ring = (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

// SVG paths on a 20 by 20 grid.
const PATHS = {
  overview: "M3 3v14h14M7 13v-3M11 13V5M15 13V8",
  spending: `${ring(10, 10, 7)}M10 3v7l5 5`,
  health: "M2 10h4l2-6 4 12 2-6h4",
  doctor: "M8 3h4v5h5v4h-5v5H8v-5H3V8h5z",
  search: `${ring(8.5, 8.5, 5.5)}M12.5 12.5L17 17`,
  requests: "M3 7h13l-3-3M17 13H4l3 3",
  tasks: "M3 5h7M7 10h7M12 15h5",
  playground: "M3 4h14v10H9l-4 3v-3H3z",
  providers: "M3 4h14v5H3zM3 11h14v5H3zM6 6.5h.1M6 13.5h.1",
  models: "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8",
  routes: "M2 10h5l4-5h6M7 10l4 5h6M15 3l2 2-2 2M15 13l2 2-2 2",
  plans: "M2 5h16v11H2zM2 9h16M5 13h3",
  users: `${ring(10, 6.5, 3.5)}M3 17c1-5.5 13-5.5 14 0`,
  keys: `${ring(6.5, 13.5, 3.5)}M9 11l8-8M14 6l2.5 2.5`,
  theme: `${ring(10, 10, 7)}M10 3v14M10 7l3-3M10 11l5.5-5.5M10 15l7-7`,
  leave: "M8 3H4v14h4M8 10h9M14 7l3 3-3 3",
  add: "M10 4v12M4 10h12",
  close: "M5 5l10 10M15 5L5 15",
  up: "M10 16V4M5 9l5-5 5 5",
  refresh: "M16.5 11a6.5 6.5 0 1 1-1.5-5.5L17 7.5M17 3v4.5h-4.5",
  admins: "M10 2l6 2v6c0 4-3 6.5-6 8-3-1.5-6-4-6-8V4zM7.5 10l2 2 3-4",
  audit: "M5 2h10v16H5zM8 6h4M8 10h4M8 14h2",
  lock: "M4 9h12v8H4zM7 9V6a3 3 0 0 1 6 0v3",
  alert: "M10 3l8 14H2zM10 8v4M10 14.5h.1",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
