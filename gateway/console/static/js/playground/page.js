import { field } from "../forms/field.js";
import { number, paragraph, select, suggesting } from "../forms/inputs.js";
import { entriesOf, namesOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, percent, usd } from "../lib/format.js";
import { remember } from "../lib/navigation.js";
import * as ui from "../lib/widgets.js";
import { usersLike } from "../setup/searching.js";
import { Conversation } from "./conversation.js";
import { answerTurn, questionTurn } from "./turns.js";

const STARTERS = [
  "Write a haiku about ledgers.",
  "Prove that the square root of 2 is irrational.",
  "Translate into French: the invoice is due on Friday.",
];

// Module state, so that the conversation is still there after a visit to another page.
let chat;
let readSettings = () => ({ model: "auto" });

export async function playgroundPage({ query }) {
  const [models, routes] = await Promise.all([entriesOf("models"), namesOf("routes")]);
  const textModels = models
    .filter((model) => model.output.includes("text"))
    .map(({ name }) => name);
  const subtitle = "Real requests: routed, limited and billed like any client's.";
  if (!textModels.length) {
    const next = ui.linkButton("Go to models", "models");
    const emptyText = "Add a provider and a model, then try them here.";
    return [
      ui.heading("Playground", subtitle),
      ui.empty("playground", "No models yet", emptyText, next),
    ];
  }

  const settings = settingsPanel([...new Set(["auto", ...routes, ...textModels])], query);
  const side = h("aside.stack");
  const layout = h("div.playground");
  const show = () => fill(layout, chat.element, fill(side, chat.gauge, settings));
  const restart = () => {
    chat.stop();
    chat = newChat();
    show();
  };
  chat ??= newChat();
  return [ui.heading("Playground", subtitle, ui.button("New conversation", restart)), show()];
}

function settingsPanel(names, query) {
  const { system, cap, ...before } = readSettings();
  const { model = "auto", user } = query.model || query.user ? query : before;
  const payer = suggesting(user, usersLike, { placeholder: "the operator" });
  const fields = Object.entries({
    model: field("Model or route", select(model, names)),
    user: field("Send as", payer, "That user's plan applies, and they are billed."),
    system: field("System prompt", paragraph(system)),
    cap: field("Longest answer, in tokens", number(cap, { placeholder: "no cap" })),
  });
  readSettings = () => Object.fromEntries(fields.map(([key, each]) => [key, each.read()]));
  const controls = fields.map(([, each]) => each.element);
  function onchange() {
    remember({ model: readSettings().model, user: readSettings().user });
    chat.measure();
  }
  return ui.card("Settings", h("div.stack", { onchange }, controls));
}

function newChat() {
  const conversation = new Conversation();
  const gauge = ui.slot();
  const starters = STARTERS.map((text) => ui.button(text, () => ask(text)));
  const emptyText = "With auto, an easy question goes to a cheap model and a hard one to the best.";
  const welcome = ui.empty("playground", "Ask something", emptyText, starters);
  const log = h(
    "div.transcript",
    { role: "log", "aria-label": "Conversation", tabindex: 0 },
    welcome,
  );
  const draft = h("textarea", { rows: 2, "aria-label": "Message", onkeydown: sendOnEnter });
  draft.placeholder = "Enter sends. Shift and Enter starts a new line.";
  const sender = h("button.button.primary", "Send");
  const composer = h("form.composer", { onsubmit: submit }, draft, sender);
  let running;

  const stop = () => running?.abort();
  const measure = () => gauge.show(() => contextCard(conversation, compact));

  function sendOnEnter(event) {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!running) composer.requestSubmit();
  }

  function submit(event) {
    event.preventDefault();
    if (running) stop();
    else if (draft.value.trim()) ask(draft.value.trim());
  }

  /** Runs one action at a time on the conversation, then counts its tokens. */
  async function exclusively(work) {
    if (running) return;
    running = new AbortController();
    sender.textContent = "Stop";
    try {
      await work(running.signal);
    } finally {
      running = null;
      sender.textContent = "Send";
      measure();
    }
  }

  /** Follows the end of the transcript, unless the reader has scrolled away from it. */
  function following(change) {
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    change();
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  }

  const ask = (question) =>
    exclusively(async (signal) => {
      const turn = answerTurn(following);
      const known = conversation.messages;
      welcome.remove();
      log.append(questionTurn(question), turn.element);
      log.scrollTop = log.scrollHeight;
      draft.value = "";
      draft.focus();
      try {
        for await (const answer of conversation.ask(readSettings(), question, signal)) {
          following(() => turn.update(answer));
        }
        following(turn.finish);
      } catch (error) {
        following(() => turn.finish(error));
        if (conversation.messages === known) draft.value ||= question;
        // If the gateway cannot be reached, `measure` says so.
        if (signal.aborted) conversation.settled().then(measure, measure);
      }
    });

  const compact = () =>
    exclusively(async () => {
      const { tokens_before: before, tokens_after: after } =
        await conversation.compact(readSettings());
      const outcome =
        after < before
          ? `Compacted from ${count(before)} to ${count(after)} tokens.`
          : "Nothing could be left out: the latest turns always stay.";
      following(() => log.append(ui.notice("plain", outcome)));
      draft.focus();
    });

  measure();
  return { element: h("div.card.flush.chat", log, composer), gauge: gauge.element, measure, stop };
}

async function contextCard(conversation, compact) {
  const hasBegun = conversation.messages.length > 0;
  const [size, cost] = await Promise.all([
    hasBegun ? conversation.measure(readSettings()) : { input_tokens: 0 },
    conversation.cost(),
  ]);
  const share = size.context_used ?? 0;
  const window = size.context_window ? ` of ${count(size.context_window)}` : "";
  const offer = ui.notice(
    "warn",
    h("p", "The window is nearly full. Older turns can be replaced by a summary."),
    ui.button("Compact", compact),
  );
  const body = h(
    "div.stack.tight",
    ui.meter("Context window used", share),
    h("p.muted", `${count(size.input_tokens)}${window} tokens`, size.model && ` on ${size.model}`),
    share >= ui.NEARLY_FULL && offer,
    ui.facts({
      "Cost so far": usd(cost),
      Steps: (hasBegun || +cost > 0) && ui.link("As a waterfall", "tasks", conversation.trace),
    }),
  );
  return ui.card("Context", body, h("strong", percent(share)));
}
