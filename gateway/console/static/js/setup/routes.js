import { commaList, number, paragraph, select, text } from "../forms/inputs.js";
import { list, mapping, nameList, record } from "../forms/lists.js";
import { choicesAt } from "../forms/schema.js";
import { get, namesOf } from "../lib/api.js";
import { count } from "../lib/format.js";
import { link } from "../lib/widgets.js";
import { ALIASES, badges, SAFEGUARDS, SERVICE, TIMEOUTS } from "./common.js";
import { entriesPage } from "./entries.js";

const OPTIONS = { capture: "capture", compact: "compaction", ocr: "OCR", cache_seconds: "cache" };

const ruleOf = (routes, rule = {}) =>
  record({
    keywords: ["If it has a keyword", commaList(rule.keywords)],
    pattern: ["Matches the pattern", text(rule.pattern)],
    plans: ["Is on a plan", commaList(rule.plans)],
    min_tokens: ["Has tokens from", number(rule.min_tokens)],
    max_tokens: ["Up to", number(rule.max_tokens)],
    task: ["Then its task is", select(rule.task, choicesAt("Rule.task"), "–")],
    route: ["Or it goes to", select(rule.route, routes, "–")],
    reply: ["Or the reply is", paragraph(rule.reply)],
  });

async function sections() {
  const [models, routes] = await Promise.all(["models", "routes"].map(namesOf));
  const weight = (model, share) => ({
    key: ["Model", select(model, models)],
    value: ["Weight", number(share ?? 1)],
  });
  const assignment = (task, target) => ({
    key: ["Task", select(task, choicesAt("Rule.task"))],
    value: ["Tier or model", select(target, [...choicesAt("ModelSpec.tier"), ...models])],
  });
  const rules = (value) => list(value, "rule", (rule) => ruleOf(routes, rule));
  return {
    Route: {
      strategy: ["Strategy", "By default, its models are tried in order."],
      models: [
        "Models",
        "With none, a strategy spans them all.",
        (v) => nameList(v, "model", models),
      ],
      aliases: ALIASES,
    },
    Choosing: {
      weights: ["Weights", "", (value) => mapping(value, "weight", weight)],
      tasks: ["Tasks", "", (value) => mapping(value, "task", assignment)],
      explore: [
        "Exploration",
        "On a fitted route, the share of first turns that try another model.",
      ],
      judge: ["Judge", "Asked when the task is unclear.", (value) => select(value, models, "none")],
    },
    Rules: { rules: ["Rules", "The first whose conditions all hold wins.", rules] },
    Requests: {
      system: ["System prompt", "Goes before the client's own.", paragraph],
      defaults: ["Default fields", 'As JSON, such as {"temperature": 0.2}.'],
      ...SERVICE,
      compact: ["Compact what would not fit"],
      ocr: ["Read images by OCR", "For models that take text alone."],
    },
    Safeguards: SAFEGUARDS,
    "Timeouts, in seconds": TIMEOUTS,
  };
}

const optionsOf = (route) =>
  Object.keys(OPTIONS).flatMap((key) => (route[key] ? OPTIONS[key] : []));

export const ROUTES = {
  kind: "routes",
  noun: "route",
  shape: "RouteSpec",
  subtitle: "Names that stand for several models, such as a fallback chain or a private pool.",
  nameHint: "What clients ask for.",
  hasPage: true,
  builtIn: async () => [await get("/routes/auto")],
  lossOf: (name) => name === "auto" && "It returns to its defaults, and spans every model again.",
  columns: [
    ["Models", (route) => (route.models ? badges(route.models) : "every model"), "wide"],
    ["Strategy", (route) => route.strategy ?? "default"],
    ["Options", (route) => badges(optionsOf(route))],
    ["Rules", (route) => count(route.rules.length), "number"],
    ["Curve", ({ name }) => link("Quality and cost", "routes", name), "number"],
  ],
  sections,
};

export const routesPage = () => entriesPage(ROUTES);
