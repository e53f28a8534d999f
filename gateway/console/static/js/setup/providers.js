import { secret, text } from "../forms/inputs.js";
import { list, mapping } from "../forms/lists.js";
import { may } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { button } from "../lib/widgets.js";
import { ADVANCED, TIMEOUTS } from "./common.js";
import { entriesPage } from "./entries.js";
import { testProvider } from "./provider-test.js";

const testButton = (provider) =>
  may("POST /providers/{}/test") &&
  button("Test", () => testProvider(PROVIDERS, provider), "small");

const keyPool = () =>
  list([], "key", () => {
    const control = secret();
    control.element.ariaLabel = "Key of the pool";
    return control;
  });

/** Values cannot be read back, so `true` stands for one that is to stay as it is. */
const headers = (names = []) =>
  mapping(Object.fromEntries(names.map((name) => [name, true])), "header", (name, isStored) => {
    const [key, value] = [text(name, { readonly: isStored }), secret()];
    if (isStored) value.element.placeholder = "Unchanged";
    return {
      key: ["Name", { ...key, read: () => key.read() ?? "" }],
      value: ["Value", { ...value, read: () => value.read() ?? (isStored || "") }],
    };
  });

export const PROVIDERS = {
  kind: "providers",
  noun: "provider",
  shape: "ProviderSpec",
  subtitle: "The accounts and servers that answer requests.",
  emptyText: "Add one with a preset and a key, or the address of any OpenAI-compatible server.",
  columns: [
    ["Preset", (provider) => provider.preset],
    ["Base URL", (provider) => h("code", provider.base_url), "wide"],
    ["Keys", (provider) => count(provider.keys), "number"],
    ["Check", testButton, "number"],
  ],
  valuesOf: ({ header_names, ...provider }) => ({ ...provider, headers: header_names }),
  sections: async (provider) => ({
    Connection: {
      preset: ["Preset", "Gives the address, the quirks and the catalog."],
      base_url: ["Base URL", "With any /v1. Optional with a preset."],
      base_url_env: ["Or a variable for the address", "If it is set, it is used instead."],
      api_key: [
        "API key",
        provider?.keys
          ? `It has ${plural(provider.keys, "key")}. Leave this blank to change nothing.`
          : "Stored encrypted, and never shown again.",
      ],
      api_key_env: ["Or a variable that holds it", "Its name, in the gateway's environment."],
      expose: [
        "Serves",
        "With catalog, also any id that its preset prices. With discovered, what a local server holds.",
      ],
    },
    Cloud: {
      region: ["Region", "For Bedrock and Vertex."],
      project: ["Project", "For Vertex."],
      auth: ["Sign in with", "The gateway's own credentials, in place of a key."],
      profile: ["AWS profile", "From the shared files on the gateway's machine."],
    },
    Capacity: {
      max_concurrency: ["Calls at once", "On each worker. Blank is no limit."],
      max_queue: ["Calls that may wait"],
      discovery_seconds: ["Seconds between lists of models", "If they are discovered."],
      api_keys: ["Pool of keys", "Replaces every key that it has.", keyPool],
    },
    Headers: {
      headers: [
        "Sent on each call",
        "Values are stored encrypted, and never shown again.",
        headers,
      ],
    },
    "Timeouts, in seconds": TIMEOUTS,
    Advanced: ADVANCED,
  }),
};

export const providersPage = () => entriesPage(PROVIDERS);
