// The frame around every page of the console and the portal: drawing a page, and the theme.

import { closeDialogs } from "./dialog.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { currentLocation, href } from "./navigation.js";
import { changePlace, restorePlace } from "./place.js";
import { button, empty, iconButton, linkButton, slot, toasts } from "./widgets.js";

const THEME = "tallygate-theme";

export const notFoundPage = async () =>
  empty(
    "alert",
    "No such page",
    "The address may be mistyped.",
    linkButton("Overview", "overview"),
  );

/** `pageAt` is given an address, and gives its title and a function that loads its page. */
export function showFrame(sidebar, pageAt) {
  const main = slot(h("main.stack"));
  const focusTitle = () => main.element.querySelector("h1")?.focus();

  async function draw() {
    const place = currentLocation();
    const [title, load] = pageAt(place);
    document.title = `${title} · Tallygate`;
    for (const item of sidebar.querySelectorAll("nav a")) {
      item.ariaCurrent = item.hash === href(place.page) ? "page" : null;
      // On a narrow screen the menu scrolls sideways.
      if (item.ariaCurrent) item.parentNode.scrollLeft = item.offsetLeft - item.offsetWidth;
    }
    changePlace(main.element);
    if (await main.show(load)) restorePlace(main.element);
  }

  fill(document.body, button("Skip to content", focusTitle, "skip"), sidebar, main.element, toasts);
  addEventListener("refresh", draw);
  addEventListener("hashchange", () => {
    closeDialogs();
    draw();
  });
  draw();
}

/** The foot of a sidebar. */
export const leaving = (signOut) =>
  h(
    "div.actions",
    button([icon("leave"), "Sign out"], signOut, "bare"),
    iconButton("theme", "Switch between light and dark", switchTheme),
  );

export function restoreTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) !== system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  restoreTheme();
}
