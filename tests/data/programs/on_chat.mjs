// An agent on OpenAI's SDK for Node, which runs the tools by itself.
// It streams if the question says so.
import { text } from "node:stream/consumers";
import OpenAI from "openai";

const tool = (name, argument, run) => ({
  type: "function",
  function: {
    name,
    function: run,
    parse: JSON.parse,
    parameters: { type: "object", properties: { [argument]: { type: "string" } } },
  },
});
const question = await text(process.stdin);
const streaming = { stream: true, stream_options: { include_usage: true } };
const runner = new OpenAI().chat.completions.runTools({
  model: "desk-1",
  messages: [
    { role: "system", content: "Look the payment up, screen its payee, and decide." },
    { role: "user", content: question },
  ],
  tools: [
    tool("lookup", "payment", ({ payment }) => ({ payment, payee: "Acme" })),
    tool("screen", "payee", () => ({ listed: false })),
  ],
  ...(question.includes("stream") ? streaming : {}),
});
console.log(await runner.finalContent());
