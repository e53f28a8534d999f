// The portal: what a user may see and do with their own key.

import { fill, h } from "../lib/dom.js";
import { leaving, notFoundPage, restoreTheme, showFrame } from "../lib/frame.js";
import { icon } from "../lib/icons.js";
import { href } from "../lib/navigation.js";
import { brand } from "../pages/sign-in.js";
import { isSignedIn, loadMe, signOut } from "./api.js";
import { keysPage } from "./keys.js";
import { overviewPage } from "./overview.js";
import { showSignIn } from "./sign-in.js";
import { statementsPage } from "./statements.js";
import { usagePage } from "./usage.js";

// Each has a title, an icon, and its page.
const PAGES = new Map([
  ["overview", ["Overview", "overview", overviewPage]],
  ["usage", ["Usage", "spending", usagePage]],
  ["statements", ["Statements", "audit", statementsPage]],
  ["keys", ["Keys", "keys", keysPage]],
]);

function showPortal() {
  const item = ([page, [title, symbol]]) => h("a", { href: href(page) }, icon(symbol), title);
  const menu = h("nav.own", { "aria-label": "Pages" }, [...PAGES].map(item));
  const who = h("p.operator");

  async function load(page, place) {
    const me = await loadMe();
    fill(who, h("span", { title: me.user }, me.user));
    menu.querySelector(`[href="${href("keys")}"]`).hidden = !me.self_service;
    return page(me, place);
  }

  const sidebar = h(
    "header.sidebar",
    brand(),
    menu,
    who,
    leaving(() => signOut()),
  );
  showFrame(sidebar, (place) => {
    const [title, , page] = PAGES.get(place.page) ?? ["Not found", null, notFoundPage];
    return [title, () => load(page, place)];
  });
}

restoreTheme();
if (isSignedIn()) showPortal();
else showSignIn(showPortal);
