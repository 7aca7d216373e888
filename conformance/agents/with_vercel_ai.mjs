import { createOpenAI } from "@ai-sdk/openai";
import { LegacyOpenTelemetry, OpenTelemetry } from "@ai-sdk/otel";
import { ProtobufTraceSerializer } from "@opentelemetry/otlp-transformer";
import * as otel from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { url, stream, legacy, model, instructions, alert } = JSON.parse(process.argv[2]);
const exporter = new otel.InMemorySpanExporter();
const provider = new otel.NodeTracerProvider({
  spanProcessors: [new otel.SimpleSpanProcessor(exporter)],
});
provider.register();
registerTelemetry(legacy ? new LegacyOpenTelemetry() : new OpenTelemetry());

const log = [];
const logged = (name, fields, run) =>
  tool({
    inputSchema: z.object(fields),
    async execute(given) {
      const entry = { name, arguments: given };
      log.push(entry);
      try {
        return (entry.result = await run(given));
      } catch (error) {
        entry.failed = true;
        throw error;
      }
    },
  });
const tools = {
  get_profile: logged("get_profile", { customer_id: z.string() }, async () => {
    await new Promise((resolve) => setTimeout(resolve, 50));
    return "Retail customer for 9 years";
  }),
  screen: logged("screen", { name: z.string() }, () => ({ match: false, score: 0.25 })),
  get_history: logged("get_history", { customer_id: z.string(), days: z.number() }, ({ days }) => {
    if (days > 30) throw new Error("at most 30 days are kept");
    return { payments: 4 };
  }),
};

const result = await (stream ? streamText : generateText)({
  model: createOpenAI({ baseURL: url, apiKey: "test" }).chat(model),
  instructions,
  prompt: alert,
  tools,
  stopWhen: stepCountIs(10),
});
if (stream) await result.consumeStream();
const answer = await result.text;
await provider.forceFlush();
const trace = ProtobufTraceSerializer.serializeRequest(exporter.getFinishedSpans());
console.log(JSON.stringify({ answer, log, trace: Buffer.from(trace).toString("base64") }));
