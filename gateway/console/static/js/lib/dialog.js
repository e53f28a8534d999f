// Modal dialogs. The browser keeps the focus inside, and gives it back. One that holds unsaved work
// asks before it is left, and outlasts a change of page.

import { fill, h } from "./dom.js";
import { button, iconButton, notice } from "./widgets.js";

const DISCARD = ["Discard your changes?", "They have not been saved.", "Discard", "Keep editing"];

const stack = []; // the last is on top

/**
 * `build` is given `close`, and `leave`, which first asks the `question` if `isUnsaved()`. Escape
 * leaves. `question` is [its title, the consequence, the verb to go, the verb to stay].
 */
export function openDialog(className, title, build, options = {}) {
  const { isUnsaved = () => false, question = DISCARD, onClose } = options;
  const opened = { close, leave, isUnsaved };

  function close() {
    if (!stack.includes(opened)) return;
    stack.splice(stack.indexOf(opened), 1);
    dialog.close();
    dialog.remove();
    onClose?.();
  }

  function leave() {
    const [asked, consequence, go, stay] = question;
    if (isUnsaved()) confirmThen(asked, consequence, go, async () => setTimeout(close), stay);
    else close();
  }

  function oncancel(event) {
    event.preventDefault();
    leave();
  }

  const dialog = h(
    "dialog",
    { class: className, "aria-label": title, oncancel, onclose: close },
    h("header", h("h2", title), iconButton("close", "Close", leave)),
    build(close, leave),
  );
  stack.push(opened);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector(":is(input, select):enabled, .safe")?.focus();
}

// A browser lets only the first `cancel` be refused, so a second Escape would lose the work.
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || event.isComposing || !stack.length) return;
  event.preventDefault();
  if (!event.repeat) stack.at(-1).leave();
});

addEventListener("beforeunload", (event) => {
  if (stack.some((each) => each.isUnsaved())) event.preventDefault();
});

/** `consequence` is a sentence, or elements. If `act` fails, the dialog stays and says why. */
export function confirmThen(question, consequence, verb, act, stay = "Cancel") {
  const problem = h("div.problem");
  const fail = (error) => fill(problem, notice("bad", error.message));
  openDialog("small", question, (close) => [
    h("div.body", typeof consequence === "string" ? h("p", consequence) : consequence),
    problem,
    h(
      "footer",
      button(stay, close, "safe"),
      button(verb, () => act().then(close, fail), "danger"),
    ),
  ]);
}

export const isDialogOpen = () => stack.length > 0;

export function closeDialogs() {
  for (const each of stack.toReversed()) if (!each.isUnsaved()) each.close();
}
