import { fieldError, openForm } from "../forms/form.js";
import { localTime } from "../forms/inputs.js";
import { isSame } from "../forms/patch.js";
import { at, call, get, may } from "../lib/api.js";
import { now, zone } from "../lib/clock.js";
import { confirmThen, openDialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { date } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { refresh } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import {
  badge,
  button,
  clamped,
  empty,
  heading,
  link,
  notice,
  status,
  toast,
  withCode,
} from "../lib/widgets.js";
import { badges, modelList } from "./common.js";
import { limitBadges, limitList } from "./limits.js";
import { searchedTable, userName } from "./searching.js";
import { forForm } from "./warnings.js";

const UNCOPIED = ["Close without the key?", "It cannot be shown again.", "Close anyway", "Go back"];

export const isLive = ({ revoked_at, expires_at }) =>
  !revoked_at && !(expires_at && Date.parse(expires_at) <= now());

export function stateOf({ warnings = [], ...key }) {
  if (!isLive(key)) return status(key.revoked_at ? "revoked" : "expired");
  const isUseless = warnings.some((each) => each.key === "models");
  return isUseless ? status("unusable", "warn") : status("active");
}

export const reachOf = (key) => [
  key.models ? badges(key.models) : "all models",
  key.limits.length > 0 && limitBadges(key),
];

const warningsOf = ({ warnings }) =>
  warnings.map(({ key, message }) => key !== "expires_at" && h("div.warning", withCode(message)));

const marksOf = (key) => [key.service && badge("service"), key.confined_to && badge("confined")];

const labelOf = ({ label }) => label && clamped(label);

const actionsOf = (key) =>
  !key.revoked_at && [
    may("PATCH /keys/{}") && button("Change", () => change(key), "small"),
    " ",
    may("DELETE /keys/{}") && button("Revoke", () => revoke(key), "small"),
  ];

const COLUMNS = [
  ["Key", (key) => [h("div.named", h("code", key.id), marksOf(key)), labelOf(key)], "key"],
  ["User", (key) => clamped(key.user, link(key.user, "users", key.user))],
  ["May use", (key) => [reachOf(key), warningsOf(key)]],
  ["Made", (key) => date(key.created_at)],
  ["Expires", (key) => (key.expires_at ? date(key.expires_at) : "never")],
  ["State", stateOf],
  ["Action", actionsOf, "number"],
];

export function keysTable(user) {
  const columns = COLUMNS.filter(([title]) => title !== "User");
  return pagedTable("Keys", columns, "/keys", { user });
}

export const newKeyButton = (user) =>
  may("POST /users/{}/keys") && button([icon("add"), "Make a key"], () => make(user), "primary");

export async function keysPage() {
  const none = empty("keys", "No keys yet", "Add a user, then make them a key.");
  return [
    heading("Keys", "What clients send as their API key. Each bills one user.", newKeyButton()),
    await searchedTable("Keys", COLUMNS, (query) => get("/keys", query), none),
  ];
}

const optionFields = async () => ({
  label: ["Label", "To tell it from the user's other keys."],
  expires_at: ["Expires", `In ${zone()}. Blank is never.`, localTime],
  models: ["Only for", "With none, whatever the plan allows.", await modelList()],
  limits: ["Limits", "On this key alone, beside those of its user.", limitList],
});

/** A key has no version for the API to compare, so it is read again before each write. */
async function change({ id, user }) {
  async function read() {
    const found = (await get("/keys", { user, q: id })).data.find((each) => each.id === id);
    if (!found) throw new Error(`${id} has been deleted.`);
    const { warnings, ...values } = found;
    return { warnings, values };
  }
  let { warnings, values } = await read();

  async function write(body, query) {
    const { values: newer } = await read();
    if (isSame(newer, values)) return call("PATCH", at`/keys/${id}`, { body, query });
    values = newer;
    throw Object.assign(new Error("It has changed."), { newer });
  }

  await openForm({
    title: `Key ${id}`,
    shape: "KeyPatch",
    values,
    warnings: forForm({ id, warnings }, "keys"),
    sections: { Key: await optionFields() },
    check: async (body) => forForm(await write(body, { dry_run: true }), "keys"),
    save: write,
    after: refresh,
  });
}

async function make(owner) {
  const whose = owner ? {} : { user: ["User", "Who is billed.", userName] };

  function post({ user = owner, ...body }, query) {
    if (!user) throw fieldError("user", "Choose a user.");
    return call("POST", at`/users/${user}/keys`, { body, query }).catch((error) => {
      throw error.status === 404 ? fieldError("user", error.message) : error;
    });
  }

  function after(made) {
    refresh();
    if (made.key) reveal(made.key);
    else toast(`Imported as ${made.id}.`);
  }

  const fields = {
    ...whose,
    ...(await optionFields()),
    service: ["Service key", "A backend that bills its own end users."],
  };
  const held = {
    key: ["Existing secret", "16 characters or more. Blank makes a new one."],
    sha256: ["Or its SHA-256", "In hexadecimal, as LiteLLM stores it."],
  };
  await openForm({
    title: "New key",
    shape: "NewKeyRequest",
    sections: { Key: fields, "Import one that clients already hold": held },
    check: async (body) => forForm(await post(body, { dry_run: true }), "keys"),
    save: post,
    after,
  });
}

export function reveal(key) {
  let isCopied = false;
  const oncopy = () => (isCopied = true);
  const shown = h("input.code", {
    value: key,
    readonly: true,
    "aria-label": "The new key",
    oncopy,
  });

  async function copy() {
    shown.select();
    // There is no clipboard API over plain HTTP, except on loopback.
    if (navigator.clipboard) await navigator.clipboard.writeText(key);
    else document.execCommand("copy");
    oncopy();
    toast("Copied.");
  }

  const build = (close) => [
    h("div.body", notice("warn", "It is shown this once. The gateway keeps only a digest."), shown),
    h("footer", button("Copy", copy), button("Done", close, "primary")),
  ];
  openDialog("small", "Save this key now", build, {
    isUnsaved: () => !isCopied,
    question: UNCOPIED,
  });
}

function revoke({ id, user, label, service }) {
  const consequence = [
    `This key of ${user}${label ? `, labelled ${label},` : ""} stops working at once, for good.`,
    service ? "The end users that it serves are cut off with it." : "",
  ];
  confirmThen(`Revoke ${id}?`, consequence.join(" "), "Revoke key", async () => {
    await call("DELETE", at`/keys/${id}`);
    refresh();
  });
}
