// A control with its label, its hint, and the places for its error and its warnings.

import { h, newId } from "../lib/dom.js";

const INPUTS = "input, select, textarea";

/** The API's messages go on from a key, and speak of the config file's quotes. */
const sentence = (text) => text[0].toUpperCase() + text.slice(1).replace(", without quotes", "");

export function field(label, control, hint) {
  const { element } = control;
  const isGroup = element.role === "group";
  const input = isGroup || element.matches(INPUTS) ? element : element.querySelector(INPUTS);
  const error = h("p.error", { id: newId(), role: "alert" });
  const warnings = h("div.warnings", { id: newId() });
  const help = h("p.hint", { id: newId() }, hint);
  input.id = newId();
  input.setAttribute("aria-describedby", `${error.id} ${warnings.id} ${help.id}`);
  if (isGroup) input.ariaLabel = label;
  const caption = isGroup ? h("span.label", label) : h("label.label", { for: input.id }, label);
  const whole = h("div.field", caption, element, error, warnings, help);

  function clear() {
    for (const marked of whole.querySelectorAll("[aria-invalid]")) marked.ariaInvalid = null;
    for (const message of whole.querySelectorAll(".error")) message.textContent = "";
  }

  /** `within` is the rest of the API's key, such as `[1].usd`, for a control with parts. */
  function reveal(within) {
    whole.closest("details")?.setAttribute("open", "");
    return control.locate?.(within) ?? whole.querySelector(`${INPUTS}, button`);
  }

  function showError(message, within = "") {
    const input = reveal(within);
    (input.closest(".record .field")?.querySelector(".error") ?? error).textContent =
      sentence(message);
    input.ariaInvalid = "true";
    input.focus();
  }

  /** Gives the warning's element. In a list, it goes under the row that it is about. */
  function showWarning(content, within = "") {
    const row = reveal(within).closest("li");
    const warning = h("div.warning", { role: "status" }, content);
    return (within && row ? row : warnings).appendChild(warning);
  }

  whole.addEventListener("input", clear);
  return {
    element: whole,
    read: control.read,
    inWords: control.inWords,
    showError,
    showWarning,
    clear,
  };
}
