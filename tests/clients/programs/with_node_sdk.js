import OpenAI from "openai";

const weather = {
  name: "weather",
  parameters: { type: "object", properties: { city: { type: "string" } } },
  parse: JSON.parse,
  function: ({ city }) => `cold in ${city}`,
};
const runner = new OpenAI().chat.completions.runTools({
  model: process.env.MODEL,
  stream: true,
  messages: [{ role: "user", content: "What is the weather in Oslo?" }],
  tools: [{ type: "function", function: weather }],
});
console.log(await runner.finalContent());
