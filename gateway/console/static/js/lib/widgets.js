// The small parts that pages are made of.

import { fill, h, newId } from "./dom.js";
import { percent, roundedUsd, usd } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./navigation.js";

export const NEARLY_FULL = 0.8;

const LONG_BADGE = 24; // characters, from which one may be broken anywhere

const TONES = {
  ok: "good",
  active: "good",
  healthy: "good",
  error: "bad",
  revoked: "bad",
  refused: "warn",
  interrupted: "warn",
  expired: "warn",
  cancelled: "plain",
};

export const heading = (title, subtitle, ...actions) =>
  h(
    "header.heading",
    h("div", h("h1", { tabindex: -1 }, title), h("p.muted", subtitle)),
    h("div.actions", actions),
  );

export const card = (title, body, aside) =>
  h("section.card", { "aria-label": title }, h("header", h("h2", title), aside), body);

export const empty = (symbol, title, emptyText, ...actions) =>
  h("div.empty", icon(symbol), h("h2", title), h("p.muted", emptyText), h("div.actions", actions));

export const quiet = (text) => h("p.quiet", text);

export const notice = (tone, ...content) =>
  h("div.notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, content);

export const badge = (text, tone = "plain") =>
  h("span.badge", { class: text?.length > LONG_BADGE ? `${tone} long` : tone }, text);

export const status = (text, tone = TONES[text] ?? "bad") =>
  h("span.status", { class: tone }, text.replaceAll("_", " "));

export const link = (text, ...address) => h("a", { href: href(...address) }, text);

export const linkButton = (text, ...address) => h("a.button", { href: href(...address) }, text);

/** At most two lines of a name, which is whole on hover. */
export const clamped = (name, content = name) => h("span.clamped", { title: name }, content);

/** One of the gateway's messages, which puts names in backticks. */
export const withCode = (message) =>
  message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

/** A rounded amount, with the exact one on hover. */
export const money = (amount) => h("span", { title: usd(amount) }, roundedUsd(amount));

export const stats = (...items) =>
  h(
    "dl.stats",
    items.map(([label, value, note]) =>
      h("div", h("dt", label), h("dd.figure", value), h("dd.muted", note)),
    ),
  );

/** Labels and values. A pair with no value is left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    Object.entries(pairs).map(([label, value]) => value && [h("dt", label), h("dd", value)]),
  );

export function meter(label, share) {
  const tone = share >= 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "good";
  const shown = Math.min(share, 1);
  const aria = { "aria-label": label, "aria-valuenow": Math.round(shown * 100) };
  return h(
    "div.meter",
    { class: tone, role: "meter", title: percent(share), ...aria },
    h("div", { style: { width: `${shown * 100}%` } }),
  );
}

/** An event handler that ignores events while it runs, and shows its error if it fails. */
export function guarded(act) {
  return async (event) => {
    const control = event.currentTarget;
    event.preventDefault();
    if (control.ariaBusy) return;
    control.ariaBusy = "true";
    try {
      await act(event);
    } catch (error) {
      toast(error.message, "bad");
    } finally {
      control.ariaBusy = null;
    }
  };
}

export const button = (content, act, className) =>
  h("button.button", { type: "button", class: className, onclick: guarded(act) }, content);

export function iconButton(symbol, label, act) {
  const made = button(icon(symbol), act, "bare");
  return Object.assign(made, { title: label, ariaLabel: label });
}

/** One choice among a few. They are radio buttons, so arrow keys work. */
export function segments(label, options, chosen, choose) {
  const name = newId();
  const segment = ([value, text]) => {
    const state = { name, checked: value === chosen, onchange: () => choose(value) };
    return h("label", h("input", { type: "radio", ...state }), text);
  };
  const group = { role: "radiogroup", "aria-label": label };
  return h("div.segments", group, Object.entries(options).map(segment));
}

/** A container for content that loads. Only the most recent load is shown. */
export function slot(element = h("div.stack")) {
  let latest;
  async function show(load) {
    const thisLoad = (latest = Symbol());
    element.ariaBusy = "true";
    const content = await load().catch((error) => notice("bad", error.message));
    if (thisLoad !== latest) return false;
    fill(element, content).ariaBusy = null;
    return true;
  }
  return { element, show };
}

export const toasts = h("div.toasts", { "aria-live": "polite" });

export function toast(text, tone = "good") {
  const message = notice(tone, text);
  // An open dialog makes the rest of the page inert.
  (document.querySelector("dialog[open]") ?? document.body).append(fill(toasts, message));
  setTimeout(() => message.remove(), tone === "bad" ? 10_000 : 4000);
}
