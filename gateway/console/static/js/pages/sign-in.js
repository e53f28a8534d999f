import { field } from "../forms/field.js";
import { secret } from "../forms/inputs.js";
import { oidcStatus, signIn, wasTurnedAway } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { guarded, notice } from "../lib/widgets.js";

const PLACE = "tallygate-place";
const WRONG_KEY = "That is not the admin key.";
const TURNED_AWAY = "Your session has ended, or your key was revoked. Sign in again.";

// The gateway names one of these in the address, when a sign-in with OIDC fails.
const PROBLEMS = new Map([
  ["unreachable", "The identity provider did not answer. The gateway's log has the cause."],
  ["refused", "The identity provider's answer was not accepted. The gateway's log has the cause."],
  ["denied", "The identity provider did not let you in, or you declined."],
  ["expired", "That sign-in took too long, or was begun in another browser. Try again."],
  ["no_role", "Your account has no role on this gateway. Ask its admin for one."],
  ["busy", "Too many people are signing in at once. Try again."],
]);
const problem = PROBLEMS.get(new URLSearchParams(location.search).get("sign-in"));

export const brand = () => h("div.brand", h("img", { src: "icon.svg", alt: "" }), "Tallygate");

/** After the identity provider's pages, shows the view that was first asked for. */
export function returnToPlace() {
  const place = location.hash || (sessionStorage.getItem(PLACE) ?? "");
  sessionStorage.removeItem(PLACE);
  history.replaceState(history.state, "", location.pathname + place);
}

export async function showSignIn(enter, failure) {
  const { start } = await oidcStatus().catch(() => ({}));
  const said = failure?.message ?? problem ?? (wasTurnedAway() && TURNED_AWAY);
  const hint = "One that was made for you, or the one that the gateway showed at its first start.";
  const key = field("Admin key", secret(), hint);
  const keepPlace = () => sessionStorage.setItem(PLACE, location.hash);

  async function submit() {
    const typed = key.read() ?? "";
    if (!/^[ -~]+$/.test(typed)) return key.showError(WRONG_KEY);
    await signIn(typed).then(enter, (error) => {
      const isUnknown = error.status === 401 && !error.message.includes("revoked");
      key.showError(isUnknown ? WRONG_KEY : error.message);
    });
  }

  const form = h(
    "form.card.stack",
    { onsubmit: guarded(submit) },
    h("h1", "Sign in to the console"),
    said && notice("bad", said),
    start && [
      h("a.button.primary", { href: start, onclick: keepPlace }, "Use single sign-on"),
      h("p.muted.or", "or"),
    ],
    key.element,
    h("button.button", { class: !start && "primary" }, "Sign in"),
  );
  const note = h("p.muted", "A key stays in this tab, and is forgotten when you close it.");
  fill(document.body, h("main.sign-in", brand(), form, note));
  form.querySelector("a, input").focus();
}
