// Why a request was refused or downgraded, and when that ends.

import { get } from "../lib/api.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { dayAndClock, moment } from "../lib/format.js";
import { link, notice, withCode } from "../lib/widgets.js";

const RECENT_SECONDS = 86_400;

function ending({ window, resets_at }) {
  if (window === "trace") return "It applies to each agent task, and a new task starts afresh.";
  if (!resets_at) return "It never resets, so only credit or a higher limit lifts it.";
  const verb = Date.parse(resets_at) > now() ? "resets" : "reset";
  return `It ${verb} on ${dayAndClock(resets_at)}.`;
}

export function causeOf({ limit, refusal, error }) {
  if (!limit) return withCode(refusal ?? `The gateway answered ${error}.`);
  const whose = limit.key_id ? ["the key ", h("code", limit.key_id), " of "] : [];
  return [
    `The limit of ${limit.text} of `,
    whose,
    link(limit.account, "users", limit.account),
    limit.held
      ? " was taken up by requests that were still running."
      : ` had too little left for it, with ${limit.used} used. ${ending(limit)}`,
  ];
}

/** A notice for a request that was refused or downgraded, or else nothing. */
export function refusalNotice(request, when) {
  const { status, limit, downgraded_from: asked, model } = request;
  if (status !== "refused" && !limit) return null;
  const isDowngrade = limit?.then === "downgrade";
  const what = isDowngrade ? `Downgraded${asked ? ` from ${asked} to ${model}` : ""}` : "Refused";
  return notice("warn", h("strong", what, when, ". "), causeOf(request));
}

/** A user's latest refusal and latest downgrade, if they came in the last day. */
export async function latestRefusals(user) {
  const query = { user, since: Math.floor(now() / 1000) - RECENT_SECONDS, limit: 1 };
  const kinds = [{ status: "refused" }, { downgraded: true }];
  const pages = await Promise.all(kinds.map((kind) => get("/requests", { ...query, ...kind })));
  return pages.flatMap((page) => page.data);
}

export function refusalNotices(requests) {
  const when = ({ started_at, request_id }) => [
    " on ",
    link(moment(started_at), "requests", request_id),
  ];
  return requests.map((each) => refusalNotice(each, when(each)));
}
