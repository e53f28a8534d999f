import { field } from "../forms/field.js";
import { secret } from "../forms/inputs.js";
import { fill, h } from "../lib/dom.js";
import { guarded, notice } from "../lib/widgets.js";
import { brand } from "../pages/sign-in.js";
import { signIn, whyTurnedAway } from "./api.js";

export function showSignIn(enter) {
  const said = whyTurnedAway();
  const key = field("API key", secret(), "The one that your application sends.");

  async function submit() {
    const typed = key.read() ?? "";
    // Nothing else can be sent in a header.
    if (!/^[ -~]+$/.test(typed)) return key.showError("This API key is not valid.");
    await signIn(typed).then(enter, (error) => key.showError(error.message.replaceAll("`", "")));
  }

  const form = h(
    "form.card.stack",
    { onsubmit: guarded(submit) },
    h("h1", "Sign in to your account"),
    said && notice("bad", said),
    key.element,
    h("button.button.primary", "Sign in"),
  );
  const note = h("p.muted", "The key stays in this tab, and is forgotten when you close it.");
  fill(document.body, h("main.sign-in", brand(), form, note));
  form.querySelector("input").focus();
}
