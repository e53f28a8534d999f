// The admin API. A key is kept in this tab's storage, and sent only as a bearer header. Someone who
// signed in with OIDC has a cookie instead.

const BASE = "../admin/v1";
const OIDC = "../admin/oidc";
const STORED = "tallygate-admin-key";
const TURNED_AWAY = "tallygate-turned-away";

// The gateway takes a session's cookie only with this header, which another site cannot send.
const GUARD = { "x-requested-with": "tallygate" };
const ENDED = "Your session has ended. Sign in again in another tab, then try this once more.";

class ApiError extends Error {
  constructor(status, { message, param, code, ...details } = {}) {
    super(message ?? `The gateway answered ${status}.`);
    Object.assign(this, { status, param, code, details });
  }
}

/** The name and role of whoever is signed in, and the routes that they may call. */
export let operator = null;

/** `may("PUT /users/{}")`. It only spares people a refusal: the API is what enforces a role. */
export const may = (route) => operator.role === "admin" || operator.may.includes(route);

const storedKey = () => sessionStorage.getItem(STORED);

/** Where signing in with OIDC starts, if it is on, and whether this browser has done that. */
export const oidcStatus = async () => (await request("GET", OIDC, {})).json();

/** With this tab's key, or else the session's cookie. */
export async function resume() {
  if (storedKey() || (await oidcStatus()).signed_in) operator = await get("/session");
}

export async function signIn(key) {
  operator = await call("GET", "/session", { key });
  sessionStorage.setItem(STORED, key);
}

export async function signOut() {
  // A key is forgotten even if the gateway is down. A session has to be ended there.
  const ending = request("POST", `${OIDC}/sign-out`, {});
  await ending.catch((error) => storedKey() || Promise.reject(error));
  leave();
}

function leave() {
  sessionStorage.removeItem(STORED);
  location.reload(); // so that nothing that was read stays in memory
}

/** True once, after a key or a session stopped working. */
export function wasTurnedAway() {
  const was = sessionStorage.getItem(TURNED_AWAY) !== null;
  sessionStorage.removeItem(TURNED_AWAY);
  return was;
}

/** A tag for paths: at`/users/${name}` escapes the name. */
export const at = (parts, ...names) => String.raw(parts, ...names.map(encodeURIComponent));

export const randomId = () =>
  [...crypto.getRandomValues(new Uint32Array(2))].map((part) => part.toString(36)).join("");

export function queryString(query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export async function request(method, url, { body, headers, signal }) {
  const made = new Request(url, {
    method,
    signal,
    body: body && JSON.stringify(body),
    headers: { ...GUARD, "content-type": "application/json", ...headers },
  });
  const response = await fetch(made).catch((error) => {
    throw signal?.aborted ? error : new ApiError(0, { message: "The gateway cannot be reached." });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  throw new ApiError(response.status, answer.error);
}

export async function send(method, path, { query, headers, key, ...rest } = {}) {
  const bearer = key ?? storedKey();
  headers = { ...(bearer && { authorization: `Bearer ${bearer}` }), ...headers };
  try {
    return await request(method, BASE + path + queryString(query), { headers, ...rest });
  } catch (error) {
    if (error.status !== 401 || key) throw error;
    // Leaving would lose a form that is filled in, and a new cookie serves this tab too.
    if (!bearer && document.querySelector("dialog[open] form")) {
      throw new ApiError(401, { message: ENDED });
    }
    sessionStorage.setItem(TURNED_AWAY, "");
    leave();
    throw error;
  }
}

export const call = async (...request) => (await send(...request)).json();

export const get = (path, query) => call("GET", path, { query });

/** GETs a path. Returns null on a 404. */
export const find = (path, query) =>
  get(path, query).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** Every page of a list. */
export async function everyOf(path) {
  const found = [];
  for (let page; page?.next !== null; found.push(...page.data)) {
    page = await get(path, { limit: 1000, after: page?.next });
  }
  return found;
}

/** Not for users or keys, of which there may be too many. */
export const entriesOf = (kind) => everyOf(`/${kind}`);

export const namesOf = async (kind) => (await entriesOf(kind)).map((entry) => entry.name);

/** The JSON of each event of a stream. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (pending + read.value).split("\n");
    pending = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

export async function download(path, query, filename) {
  const href = URL.createObjectURL(await (await send("GET", path, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: filename }).click();
  URL.revokeObjectURL(href);
}
