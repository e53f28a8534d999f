import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `cold in ${city}`,
});
const result = await (process.argv.includes("stream") ? streamText : generateText)({
  model: openai(process.env.MODEL),
  prompt: "What is the weather in Oslo?",
  tools: { weather },
  stopWhen: stepCountIs(3),
});
console.log(await result.text);
