// A service on the Vercel AI SDK, traced by OpenTelemetry's own SDK. It knows nothing of dfah.
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { createOpenAI } from "@ai-sdk/openai";
import { OpenTelemetry } from "@ai-sdk/otel";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { HttpInstrumentation } from "@opentelemetry/instrumentation-http";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { generateText, registerTelemetry, stepCountIs, tool } from "ai";
import { z } from "zod";

const batches = { scheduledDelayMillis: 20, maxExportBatchSize: 2 };
const spanProcessors = [new BatchSpanProcessor(new OTLPTraceExporter(), batches)];
new NodeTracerProvider({ spanProcessors }).register();
new HttpInstrumentation();
registerTelemetry(new OpenTelemetry());
const http = createRequire(import.meta.url)("http");

const tools = {
  lookup: tool({
    inputSchema: z.object({ payment: z.string() }),
    execute: ({ payment }) => ({ payment, payee: "Acme" }),
  }),
  screen: tool({ inputSchema: z.object({ payee: z.string() }), execute: () => ({ listed: false }) }),
};

const server = http.createServer(async (request, response) => {
  if (request.headers.authorization !== `Bearer ${process.env.TRIAGE_TOKEN}`) {
    return response.writeHead(401).end();
  }
  const { text } = await generateText({
    model: createOpenAI().chat("desk-1"),
    instructions: "Look the payment up, screen its payee, and decide.",
    prompt: (await json(request)).question,
    tools,
    stopWhen: stepCountIs(10),
  });
  response.writeHead(200, { "content-type": "application/json" });
  response.end(JSON.stringify({ result: { text } }));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
