// The portal's only source of data: /v1/me, with the user's own key, kept in this tab's storage.

import { queryString, request } from "../lib/api.js";
import { setClock } from "../lib/clock.js";

const BASE = "../v1/me";
const STORED = "tallygate-portal-key";
const TURNED_AWAY = "tallygate-portal-turned-away";

export const isSignedIn = () => sessionStorage.getItem(STORED) !== null;

const send = (key, method, path, { query, body } = {}) =>
  request(method, BASE + path + queryString(query), {
    body,
    headers: { authorization: `Bearer ${key}` },
  });

export async function signIn(key) {
  await send(key, "GET", "");
  sessionStorage.setItem(STORED, key);
}

/** `cause` is shown on the sign-in page. */
export function signOut(cause) {
  sessionStorage.removeItem(STORED);
  if (cause) sessionStorage.setItem(TURNED_AWAY, cause);
  location.reload(); // so that nothing that was read stays in memory
}

/** Given once, after a key stopped working. */
export function whyTurnedAway() {
  const cause = sessionStorage.getItem(TURNED_AWAY);
  sessionStorage.removeItem(TURNED_AWAY);
  return cause;
}

async function signed(...asked) {
  try {
    return await send(sessionStorage.getItem(STORED), ...asked);
  } catch (error) {
    if (error.status === 401 || error.code === "user_disabled") {
      signOut(error.message.replaceAll("`", ""));
    }
    throw error;
  }
}

export const call = async (...asked) => (await signed(...asked)).json();

export const get = (path, query) => call("GET", path, { query });

/** The user's plan and limits as they are now. It also sets the clock that pages go by. */
export async function loadMe() {
  const response = await signed("GET", "");
  const me = await response.json();
  setClock(me.timezone, Date.parse(response.headers.get("date")) || Date.now());
  return me;
}
