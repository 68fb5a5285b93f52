// The official TypeScript MCP clients, each behind the same few functions.
import assert from "node:assert/strict";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as Client1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as Stdio1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as Http1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";

import { BIN, CONFIG, ENV } from "./tenter.js";

const version2 = (mode, revision) => ({
  name: `client 2.x, ${revision}`,
  revision,
  Client,
  Http: StreamableHTTPClientTransport,
  Stdio: StdioClientTransport,
  options: { versionNegotiation: { mode } },
  elicit: "elicitation/create",
  callTool: (client, params, options) => client.callTool(params, options),
});

export const SDKS = [
  {
    name: "sdk 1.x",
    Client: Client1,
    Http: Http1,
    Stdio: Stdio1,
    elicit: ElicitRequestSchema,
    callTool: (client, params, options) => client.callTool(params, undefined, options),
  },
  version2("legacy", "2025-11-25"),
  version2("auto", "2026-07-28"),
];

/** With `ask`, the client takes elicitations. It is closed when the test `t` ends. */
async function connect(t, sdk, transport, ask) {
  const capabilities = ask ? { elicitation: {} } : {};
  const client = new sdk.Client({ name: "tests", version: "1" }, { ...sdk.options, capabilities });
  if (ask) client.setRequestHandler(sdk.elicit, (request) => ask(request.params));
  const errors = [];
  client.onerror = (error) => errors.push(error.message);
  t.after(() => client.close());
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion?.(), sdk.revision);
  const call = (name, args, { _meta, ...options } = {}) =>
    sdk.callTool(client, { name, arguments: args, _meta }, options);
  return { client, call, errors };
}

export function overHttp(t, sdk, tenter, { ask, headers } = {}) {
  return connect(t, sdk, new sdk.Http(new URL("/mcp", tenter.url), { requestInit: { headers } }), ask);
}

export function overStdio(t, sdk, tenter, { ask, flags = [] } = {}) {
  // The subshell logs the exit code. The client's signals reach only the outer shell, so they cannot stop Tenter.
  const script = '("$@"; echo "exit code $?" >&2); :';
  const args = ["-c", script, "sh", BIN, "mcp", CONFIG, "--data", tenter.data, ...flags];
  return connect(t, sdk, new sdk.Stdio({ command: "sh", args, env: ENV, stderr: tenter.logFile }), ask);
}

export const runOf = (result) => result._meta["tenter/run"].runId;
