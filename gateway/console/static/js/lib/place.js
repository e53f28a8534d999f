// Where the reader was on each page of this tab's history, so that Back returns there.

const MOST_PLACES = 100;

const places = new Map(); // by the id that each entry of the history holds
let current = { rows: new Map() };

history.scrollRestoration = "manual"; // the browser would scroll before the page has loaded

/** How many rows of each list are shown. */
export const shownRows = () => current.rows;

/** Notes the place on the page that is shown, then takes up that of the address. */
export function changePlace(main) {
  if (!main.ariaBusy) {
    const link = document.activeElement?.closest("main a[href]");
    const same = link && linksTo(main, link.hash);
    current.scrolled = scrollY;
    current.link = link && { hash: link.hash, at: same.indexOf(link), top: topOf(link) };
  }
  const id = history.state?.place ?? Math.random();
  history.replaceState({ place: id }, "");
  current = places.get(id) ?? { rows: new Map() };
  places.delete(id);
  places.set(id, current);
  if (places.size > MOST_PLACES) places.delete(places.keys().next().value);
}

/** Newer rows may have moved the link that was followed, so that counts before the offset. */
export function restorePlace(main) {
  dispatchEvent(new Event("shown")); // tables take their final height
  const link = current.link && linksTo(main, current.link.hash)[current.link.at];
  const isTyping = document.activeElement?.matches(".finder input") && document.activeElement.value;
  if (!isTyping) (link ?? main.querySelector("h1"))?.focus({ preventScroll: true });
  scrollTo(0, link ? scrollY + topOf(link) - current.link.top : (current.scrolled ?? 0));
}

const linksTo = (main, hash) => [...main.querySelectorAll("a")].filter((a) => a.hash === hash);

const topOf = (element) => element.getBoundingClientRect().top;
