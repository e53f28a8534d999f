// Whether a user can call now: every limit that applies to them, and whatever stops them.

import { at, find } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dayAndClock, plural } from "../lib/format.js";
import { card, link, notice, quiet } from "../lib/widgets.js";
import { refusalNotices } from "../pages/refusals.js";
import { isLive } from "../setup/keys.js";
import { scopeOf } from "../setup/limits.js";
import { limitMeter, usedUpNotices } from "../setup/quota.js";

const MOST_KEYS = 20; // whose limits are measured, since each takes a request

const userLink = (name) => link(name, "users", name);

const whose = ({ account, key_id }) =>
  key_id ? ["the key ", h("code", key_id)] : userLink(account);

/** A key that stopped a request comes first. It may be the service's, for an end user. */
async function limitsOfKeys(keys, refusals) {
  const holders = new Map([
    ...refusals
      .filter(({ limit }) => limit?.key_id)
      .map(({ limit }) => [limit.key_id, limit.account]),
    ...keys.filter((key) => key.limits.length && isLive(key)).map((key) => [key.id, key.user]),
  ]);
  for (const key of keys) if (!isLive(key)) holders.delete(key.id);
  const read = async ([key_id, user]) => (await find(at`/users/${user}/quota`, { key_id }))?.limits;
  const found = await Promise.all([...holders].slice(0, MOST_KEYS).map(read));
  return [found.flat().filter((limit) => limit?.key_id), holders.size - MOST_KEYS];
}

/** Whether a request's report names this limit, at the size and in the window that it has now. */
function isNamed(limit, report) {
  const [, size, unit] = report.text.match(/^\$?([\d.]+) (request|token)?/) ?? [];
  const endOf = ({ resets_at }) => resets_at && Date.parse(resets_at);
  return (
    ["account", "key_id", "window"].every((name) => limit[name] === report[name]) &&
    endOf(limit) === endOf(report) &&
    +size === +(limit.in_currency ?? limit).limit &&
    limit.unit === (unit ? `${unit}s` : "usd") &&
    report.text.includes(" on ") === Boolean(scopeOf(limit))
  );
}

/** A limit can have room on its meter, and still too little for what the user asks. */
function stoppedBy(limit, refusals, packs) {
  const request = refusals.find(
    (each) => each.limit && !each.limit.held && isNamed(limit, each.limit),
  );
  if (!request) return null;
  const isNewer = (pack) => Date.parse(pack.created_at) > Date.parse(request.started_at);
  if (+limit.in_packs > 0 && packs.some((pack) => pack.user === limit.account && isNewer(pack))) {
    return null;
  }
  const verb = request.limit.then === "block" ? "refused" : "downgraded";
  return `It ${verb} a request on ${dayAndClock(request.started_at)}.`;
}

function disabledNotice({ name }, index) {
  const who = index ? [userLink(name), ", above this user, is disabled"] : "This user is disabled";
  return notice("bad", h("strong", who, ". "), "Every request is refused until that is undone.");
}

/** `line` is the user and each one above. Gives the notices, and the card of limits. */
export async function standingOf({ quota, line, keys, refusals }) {
  const [ofKeys, unmeasured] = await limitsOfKeys(keys, refusals);
  const limits = [...quota.limits, ...ofKeys];
  const title = (limit) =>
    limit.account === quota.user && !limit.key_id ? "Their own" : ["Of ", whose(limit)];
  const meters = limits.map((limit) =>
    limitMeter(title(limit), limit, stoppedBy(limit, refusals, quota.packs)),
  );
  const atOnce = ({ name, max_concurrency: most }) =>
    most &&
    h(
      "p.long",
      `At most ${plural(most, "request")} at once, for `,
      userLink(name),
      " and any members.",
    );
  const rest = [
    ...line.map(atOnce),
    unmeasured > 0 && h("p.muted", `The limits of ${count(unmeasured)} more keys are under Keys.`),
  ].filter(Boolean);
  const hasNoKey = keys.length > 0 && !keys.some(isLive) && !line[0].owner;
  const notices = [
    line.map((each, index) => each.disabled && disabledNotice(each, index)),
    hasNoKey && notice("bad", "Each of their keys has expired or was revoked."),
    usedUpNotices(limits, whose),
    refusalNotices(refusals),
  ];
  const body =
    meters.length + rest.length ? h("div.stack", h("div.grid.even", meters), rest) : null;
  return [notices, card("Limits", body ?? quiet("None applies."))];
}
