// Named keys for the console and the admin API.

import { openForm } from "../forms/form.js";
import { select } from "../forms/inputs.js";
import { at, call, oidcStatus } from "../lib/api.js";
import { confirmThen } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { date } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { refresh } from "../lib/navigation.js";
import { pagedTable } from "../lib/table.js";
import { badge, button, empty, heading, link, status, toast } from "../lib/widgets.js";
import { reveal } from "../setup/keys.js";

const ROLES = [
  ["viewer", "Viewer: reads usage, requests and configuration"],
  ["billing", "Billing: also changes users, keys, credits and packs"],
  ["admin", "Admin: everything, with captured content"],
];

const COLUMNS = [
  ["Name", (key) => link(key.name, "audit", null, { actor: key.id }), "wide"],
  ["Role", (key) => badge(key.role)],
  ["Id", (key) => h("code", key.id)],
  ["Made", (key) => date(key.created_at)],
  ["State", (key) => status(key.revoked_at ? "revoked" : "active")],
  ["Action", (key) => !key.revoked_at && button("Revoke", () => revoke(key), "small"), "number"],
];

export async function adminKeysPage() {
  const [keys, { start }] = await Promise.all([
    pagedTable("Admin keys", COLUMNS, "/admin-keys"),
    oidcStatus(),
  ]);
  return [
    heading(
      "Admin keys",
      "One for each person or system, so that the audit log names them.",
      start && button("End all sessions", endSessions),
      button([icon("add"), "Make an admin key"], make, "primary"),
    ),
    keys ?? empty("lock", "No named keys yet", "The gateway's first admin key is not listed here."),
  ];
}

async function make() {
  function after(made) {
    reveal(made.key);
    refresh();
  }

  const fields = {
    name: ["Name", "Who it is for."],
    role: ["Role", "", (value) => select(value, ROLES, "Choose…")],
  };
  await openForm({
    title: "New admin key",
    shape: "AdminKeyRequest",
    sections: { "Admin key": fields },
    save: (body) => call("POST", "/admin-keys", { body }),
    after,
  });
}

function revoke({ id, name }) {
  const consequence = "It stops working at once, for good. Keys that were made with it stay.";
  confirmThen(`Revoke the key of ${name}?`, consequence, "Revoke key", async () => {
    await call("DELETE", at`/admin-keys/${id}`);
    refresh();
  });
}

function endSessions() {
  const consequence = "Everyone who used single sign-on has to sign in again. Keys keep working.";
  confirmThen("End all sessions?", consequence, "End sessions", async () => {
    await call("DELETE", "/sessions");
    refresh();
    setTimeout(toast, 0, "All sessions have ended."); // once the dialog has closed
  });
}
