// Warnings of retired models, old prices, local servers, and models that the catalog does not list.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice, withCode } from "../lib/widgets.js";

const TONES = {
  retired: "bad",
  retiring: "warn",
  old_price: "warn",
  no_cache_price: "warn",
  local_server: "warn",
  fit: "warn",
  inherited: "plain",
  assumed: "plain",
};

export const isWarning = ({ code }) => TONES[code] !== "plain";

export async function catalogNotices(wanted = () => true) {
  const listed = (await get("/catalog/notices")).data.filter(wanted);
  const shown = listed.map(({ code, message }) => notice(TONES[code], withCode(message)));
  return shown.length > 0 && h("div.stack.tight", shown);
}
