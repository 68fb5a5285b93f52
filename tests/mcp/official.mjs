// An MCP server on the official TypeScript SDK, with the tools of official.py. Usage: official.mjs MODE LOG_FILE [PORT]
// `stdio` and `http` speak both the handshake revisions and 2026-07-28.
// With `-legacy` after it, a mode speaks only the former, and with `-modern` only the latter.
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { createServer } from "node:http";

import { toNodeHandler } from "@modelcontextprotocol/node";
import {
  createMcpHandler,
  fromJsonSchema,
  isLegacyRequest,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { serveStdio, StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [mode, logFile, port = 0] = process.argv.slice(2);
const text = (text) => ({ type: "text", text });
const says = (words) => ({ content: [text(words)] });
const base64 = (name) => readFileSync(new URL(name, import.meta.url), "base64");

function build() {
  const server = new McpServer({ name: "official-typescript", version: "1" });
  const tool = (name, description, inputSchema, answer) =>
    server.registerTool(name, { description, inputSchema }, (input) => {
      appendFileSync(logFile, `${name}\n`);
      return answer(input);
    });
  const none = z.object({});

  tool("add", "Adds two numbers.", z.object({ a: z.number(), b: z.number() }), ({ a, b }) => says(`${a + b}`));
  tool("weather", "Tells the weather.", none, () => ({ ...says("Mild."), structuredContent: { celsius: 14 } }));
  tool("picture", "Draws a dot.", none, () => ({
    content: [text("A dot."), { type: "image", mimeType: "image/png", data: base64("dot.png") }],
  }));
  tool("report", "Writes a report.", none, () => {
    const resource = { uri: "depot://report.pdf", mimeType: "application/pdf", blob: base64("report.pdf") };
    return { content: [{ type: "resource", resource }] };
  });
  // McpServer turns what a tool throws into a result with `isError`, so middleware raises the JSON-RPC error.
  tool("refuse", "Looks for a depot that is not there.", none, () => says(""));
  server.server.use("tools/call", async (request, context, next) => {
    const result = await next(request, context);
    if (request.params.name !== "refuse") return result;
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, "No such depot", { known: ["north"] });
  });
  tool("half_emoji", "Cuts its text inside an emoji.", none, () => says("Cut \ud83d"));
  tool("tags", "Joins names.", z.object({ names: z.array(z.string()) }), ({ names }) => says(names.join("+")));
  tool("hang", "Never answers.", none, () => new Promise(() => {}));

  const awkward = {
    ["long_".padEnd(90, "x")]: none,
    bare: fromJsonSchema({ type: "object" }),
    either: z.xor([z.object({ id: z.number() }), z.object({ name: z.string() })]),
    loose: fromJsonSchema({ type: "object", properties: { values: { type: "array" } } }),
  };
  for (const [name, schema] of Object.entries(awkward)) tool(name, "Answers ok.", schema, () => says("ok"));
  return server;
}

const sessions = new Map();

// The SDK leaves the table of sessions to its user. An unknown id goes to a new transport, so the refusal is the SDK's.
async function legacy(request) {
  let transport = sessions.get(request.headers.get("mcp-session-id"));
  if (!transport) {
    transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => sessions.set(id, transport),
      onsessionclosed: (id) => sessions.delete(id),
    });
    await build().connect(transport);
  }
  return transport.handleRequest(request);
}

const modern = createMcpHandler(build, { legacy: "reject" }).fetch;

function listen(fetch) {
  const http = createServer(
    toNodeHandler({
      fetch: async (request) =>
        new URL(request.url).pathname === "/mcp" ? fetch(request) : new Response(null, { status: 404 }),
    }),
  );
  http.listen(Number(port), "127.0.0.1", () => console.log(`port ${http.address().port}`));
}

const modes = {
  stdio: () => serveStdio(build),
  "stdio-legacy": () => build().connect(new StdioServerTransport()),
  "stdio-modern": () => serveStdio(build, { legacy: "reject" }),
  http: () => listen(async (request) => ((await isLegacyRequest(request)) ? legacy(request) : modern(request))),
  "http-legacy": () => listen(legacy),
  "http-modern": () => listen(modern),
};
if (!Object.hasOwn(modes, mode) || !logFile) {
  console.error(`Usage: official.mjs ${Object.keys(modes).join("|")} LOG_FILE [PORT]`);
  process.exit(1);
}
await modes[mode]();
