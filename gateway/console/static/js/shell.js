// The frame around every page: navigation, the theme, and which page is drawn.

import { userPage } from "./accounts/user.js";
import { may, operator, signOut } from "./lib/api.js";
import { loadClock } from "./lib/clock.js";
import { closeDialogs } from "./lib/dialog.js";
import { fill, h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { currentLocation, href } from "./lib/navigation.js";
import { changePlace, restorePlace } from "./lib/place.js";
import { badge, button, empty, iconButton, linkButton, slot, toasts } from "./lib/widgets.js";
import { adminKeysPage } from "./pages/admin-keys.js";
import { auditPage } from "./pages/audit.js";
import { healthPage } from "./pages/health.js";
import { overviewPage } from "./pages/overview.js";
import { requestPage } from "./pages/request.js";
import { requestsPage } from "./pages/requests.js";
import { routePage } from "./pages/route.js";
import { searchBox, searchPage } from "./pages/search.js";
import { brand } from "./pages/sign-in.js";
import { spendingPage } from "./pages/spending.js";
import { taskPage, tasksPage } from "./pages/tasks.js";
import { playgroundPage } from "./playground/page.js";
import { doctorPage } from "./setup/doctor.js";
import { firstStartPage } from "./setup/first-start.js";
import { keysPage } from "./setup/keys.js";
import { modelsPage } from "./setup/model-views.js";
import { plansPage } from "./setup/plans.js";
import { providersPage } from "./setup/providers.js";
import { routesPage } from "./setup/routes.js";
import { usersPage } from "./setup/users.js";

const THEME = "tallygate-theme";

// Each has a title, its page, and perhaps a page for one of the things that it lists.
const MENU = {
  Traffic: {
    overview: ["Overview", overviewPage],
    spending: ["Spending", spendingPage],
    requests: ["Requests", requestsPage, requestPage],
    tasks: ["Agent tasks", tasksPage, taskPage],
    playground: ["Playground", playgroundPage],
  },
  Routing: {
    providers: ["Providers", providersPage],
    models: ["Models", modelsPage],
    routes: ["Routes", routesPage, routePage],
    health: ["Health", healthPage],
    doctor: ["Doctor", doctorPage],
  },
  Access: {
    plans: ["Plans", plansPage],
    users: ["Users", usersPage, userPage],
    keys: ["Keys", keysPage],
  },
  Team: {
    admins: ["Admin keys", adminKeysPage],
    audit: ["Audit log", auditPage],
  },
};
const PAGES = new Map(Object.values(MENU).flatMap(Object.entries));
PAGES.set("search", ["Search", searchPage]);
PAGES.set("start", ["Get started", firstStartPage]);

// The route that a page is of no use without, where some role lacks it.
const NEEDS = {
  playground: "POST /chat/completions",
  admins: "GET /admin-keys",
  audit: "GET /audit",
};
const isOpen = ([page]) => !Object.hasOwn(NEEDS, page) || may(NEEDS[page]);

const closedPage = async () =>
  empty("lock", "This page is for admins", `Your role is ${operator.role}.`);

const notFoundPage = async () =>
  empty(
    "alert",
    "No such page",
    "The address may be mistyped.",
    linkButton("Overview", "overview"),
  );

export function showShell() {
  for (const page of PAGES) if (!isOpen(page)) PAGES.set(page[0], [page[1][0], closedPage]);
  const main = slot(h("main.stack"));
  const sidebar = sidebarOf();
  const focusTitle = () => main.element.querySelector("h1")?.focus();

  async function draw() {
    const place = currentLocation();
    const [title, list, one] = PAGES.get(place.page) ?? ["Not found", notFoundPage];
    document.title = `${title} · Tallygate`;
    for (const item of sidebar.querySelectorAll("nav a")) {
      item.ariaCurrent = item.hash === href(place.page) ? "page" : null;
      // On a narrow screen the menu scrolls sideways.
      if (item.ariaCurrent) item.parentNode.scrollLeft = item.offsetLeft - item.offsetWidth;
    }
    changePlace(main.element);
    const page = (place.name && one) || list;
    if (await main.show(() => loadClock().then(() => page(place)))) restorePlace(main.element);
  }

  fill(document.body, button("Skip to content", focusTitle, "skip"), sidebar, main.element, toasts);
  addEventListener("refresh", draw);
  addEventListener("hashchange", () => {
    closeDialogs();
    draw();
  });
  draw();
}

function sidebarOf() {
  const item = ([page, [title]]) => h("a", { href: href(page) }, icon(page), title);
  const group = ([name, pages]) => {
    const items = Object.entries(pages).filter(isOpen).map(item);
    return items.length > 0 && [h("p", name), items];
  };
  return h(
    "header.sidebar",
    brand(),
    searchBox(),
    h("nav", { "aria-label": "Pages" }, Object.entries(MENU).map(group)),
    h("p.operator", h("span", { title: operator.name }, operator.name), badge(operator.role)),
    h(
      "div.actions",
      button([icon("leave"), "Sign out"], signOut, "bare"),
      iconButton("theme", "Switch between light and dark", switchTheme),
    ),
  );
}

export function restoreTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME) ?? "";
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(THEME) ?? system) !== system) localStorage.removeItem(THEME);
  else localStorage.setItem(THEME, system === "dark" ? "light" : "dark");
  restoreTheme();
}
