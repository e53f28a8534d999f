// A user's packs: the list, adding one, and voiding what is left.

import { fieldError, openForm } from "../forms/form.js";
import { localTime } from "../forms/inputs.js";
import { at, call, everyOf, may, randomId } from "../lib/api.js";
import { zone } from "../lib/clock.js";
import { confirmThen } from "../lib/dialog.js";
import { amount } from "../lib/format.js";
import { refresh } from "../lib/navigation.js";
import { tableOfList } from "../lib/table.js";
import { button, toast } from "../lib/widgets.js";
import { PACK_COLUMNS } from "./pack-columns.js";
import { part } from "./parts.js";

const isLive = (pack) => pack.status === "live";

const voidButton = (pack) =>
  isLive(pack) && may("DELETE /users/{}/packs/{}") && button("Void", () => voidPack(pack), "small");

const COLUMNS = [
  ...PACK_COLUMNS.toSpliced(1, 0, ["Note", (pack) => pack.note, "wide"]),
  ["Action", voidButton, "number"],
];

/** The live ones come first, and then the newest. */
export async function packsPart(user) {
  const packs = (await everyOf(at`/users/${user}/packs`)).reverse();
  packs.sort((one, other) => isLive(other) - isLive(one));
  const add = may("POST /users/{}/packs") && button("Add pack", () => addPack(user));
  const none = "A pack is prepaid dollars or tokens. It pays for what would pass their limits.";
  return part("Packs", await tableOfList("Packs", COLUMNS, packs), none, add);
}

function addPack(user) {
  // One id for the form, so that a retry after a lost response does not add a second pack.
  const id = `console-${randomId()}`;

  async function post(pack, query) {
    if (pack.usd == null && pack.tokens == null) throw fieldError("usd", "Give dollars or tokens.");
    if (pack.usd != null && pack.tokens != null)
      throw fieldError("tokens", "Give only one of the two.");
    return call("POST", at`/users/${user}/packs`, { body: { id, ...pack }, query }).catch(
      (error) => {
        throw error.status === 409 ? fieldError("id", error.message) : error;
      },
    );
  }

  const fields = {
    usd: ["Dollars", "What it pays for, after the plan's markup."],
    tokens: ["Or tokens", "Of input and output."],
    expires_at: ["Expires", `In ${zone()}. Blank is never.`, localTime],
    id: ["Payment id", "One id gives one pack. Blank makes one up."],
    note: ["Note", "The user does not see it."],
  };
  const asWarning = (message) => ({ message: message.replaceAll("`", "") });
  return openForm({
    title: `Pack for ${user}`,
    shape: "Purchase",
    sections: { Pack: fields },
    check: async (pack) => (await post(pack, { dry_run: true })).warnings.map(asWarning),
    save: post,
    after(pack) {
      refresh();
      toast(pack.new ? `Added ${pack.id}.` : `They have ${pack.id} already, so nothing was added.`);
    },
  });
}

function voidPack({ id, user, remaining, unit }) {
  const consequence = `${user} loses what is left of it, now ${amount(remaining, unit)}, for good.`;
  confirmThen(`Void ${id}?`, consequence, "Void pack", async () => {
    await call("DELETE", at`/users/${user}/packs/${id}`);
    refresh();
  });
}
