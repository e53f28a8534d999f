// The console's menu, and which page an address stands for.

import { userPage } from "./accounts/user.js";
import { may, operator, signOut } from "./lib/api.js";
import { loadClock } from "./lib/clock.js";
import { h } from "./lib/dom.js";
import { leaving, notFoundPage, showFrame } from "./lib/frame.js";
import { icon } from "./lib/icons.js";
import { href } from "./lib/navigation.js";
import { badge, empty } from "./lib/widgets.js";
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

export function showShell() {
  for (const page of PAGES) if (!isOpen(page)) PAGES.set(page[0], [page[1][0], closedPage]);
  showFrame(sidebarOf(), (place) => {
    const [title, list, one] = PAGES.get(place.page) ?? ["Not found", notFoundPage];
    const page = (place.name && one) || list;
    return [title, () => loadClock().then(() => page(place))];
  });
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
    leaving(signOut),
  );
}
