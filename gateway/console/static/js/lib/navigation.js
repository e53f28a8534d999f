// The address after # says what is shown, so that every view can be bookmarked.

import { queryString } from "./api.js";
import { shownRows } from "./place.js";

export const href = (page, name, query) =>
  `#/${page}${name ? `/${encodeURIComponent(name)}` : ""}${queryString(query)}`;

export function currentLocation() {
  const [, page, name, query] = location.hash.match(/^#\/(\w+)\/?([^?]*)(.*)/) ?? [];
  return {
    page: page ?? "overview",
    name: decoded(name ?? ""),
    query: Object.fromEntries(new URLSearchParams(query)),
  };
}

/** Puts a page's filters in the address, without drawing the page again. */
export function remember(query) {
  const { page, name } = currentLocation();
  const address = href(page, name, query);
  if (address !== location.hash) shownRows().clear();
  history.replaceState(history.state, "", address);
}

export const refresh = () => dispatchEvent(new Event("refresh"));

export function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
