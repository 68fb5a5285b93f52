import assert from "node:assert/strict";
import type { TestContext } from "node:test";

import { type Client, Worker } from "../../src/index.js";
import { eventsOf, ofKind, toArray, until } from "./helpers.js";
import { Server, SUPPORT } from "./server.js";

/** A server for clients/test-configs/support with its worker, which notes each refund. */
export async function startDesk(t: TestContext, flags: string[] = []) {
  const server = await Server.start(t, SUPPORT, flags);
  const refunds: { amount: number; approver: string | undefined }[] = [];
  const parameters = { type: "object", properties: { amount: { type: "number" } }, required: ["amount"] };
  let isAttached = false;
  const logger = { info: () => void (isAttached = true), warn: () => undefined };
  const stop = new AbortController();
  t.after(() => stop.abort());
  new Worker("pool", { server: server.url, logger })
    .function("shout", {}, (call) => call.goal.toUpperCase())
    .tool<{ amount: number }>("refund", { description: "Refunds.", parameters }, ({ amount }, { approver }) => {
      refunds.push({ amount, approver });
      return "Refunded.";
    })
    .run({ signal: stop.signal })
    .catch(() => undefined);
  await until(() => isAttached);
  return { server, client: server.client(), refunds };
}

export async function textOf(reply: AsyncIterable<string>): Promise<string> {
  return (await toArray(reply)).join("");
}

/** The last model request of an ended run, as JSON. */
export async function lastPrompt(client: Client, runId: string): Promise<string> {
  const call = ofKind(await eventsOf(client.watch(runId)), "llmCall").at(-1) ?? assert.fail("no model was called");
  return JSON.stringify(await client.getPrompt(runId, call.seq));
}
