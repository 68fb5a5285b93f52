// The browser's own EventSource. It can only GET, so it watches what a gRPC client does.
import assert from "node:assert/strict";
import { test } from "node:test";

import type { JSHandle, Page } from "playwright-core";

import type { Listener } from "../page/event-source.js";
import { GOALS } from "../page/story.js";
import { Proxy, startWithPage, until } from "./support/server.js";

function listen(page: Page, server: string, method: string, request: object): Promise<JSHandle<Listener>> {
  return page.evaluateHandle((args) => app.listen(...args), [server, method, request] as const);
}

function hears(listener: JSHandle<Listener>, kind: "delta" | "heartbeat" | "run"): Promise<void> {
  return until(() => listener.evaluate(({ messages }, kind) => messages.some((message) => kind in message), kind));
}

/** Waits for the end, and wants each event once, in order, with its `seq` as its id. */
async function checkWhole(listener: JSHandle<Listener>, lastSeq: bigint): Promise<void> {
  assert.deepEqual(await listener.evaluate(({ end }) => end), {});
  const messages = await listener.evaluate(({ messages }) => messages);
  assert.deepEqual(
    messages.flatMap(({ id, event }) => (event ? [[id, event.seq]] : [])),
    Array.from({ length: Number(lastSeq) }, (_, i) => [String(i + 1), String(i + 1)]),
  );
}

test("it gets deltas while the model writes, then each event, and an end", async (t) => {
  const { server, page } = await startWithPage(t);
  const client = server.client();
  const { id: threadId } = await client.spawn(GOALS.stalled);
  const listener = await listen(page, server.url, "Watch", { threadId, deltas: true });
  await hears(listener, "delta");
  await client.cancel(threadId);

  await checkWhole(listener, (await client.getRun(threadId)).lastSeq);
  assert.equal(await listener.evaluate(({ messages }) => messages.map(({ delta }) => delta?.text).join("")), "Begun ");
});

test("it resumes after a dropped connection, with what happened meanwhile", async (t) => {
  const { server, page } = await startWithPage(t);
  const [client, proxy] = [server.client(), await Proxy.start(t, server.port)];
  const { id: threadId } = await client.spawn(GOALS.stalled);
  const listener = await listen(page, proxy.url, "Watch", { threadId, deltas: true });
  await hears(listener, "delta");
  proxy.isDeaf = true;
  await client.cancel(threadId);
  proxy.cut();

  await checkWhole(listener, (await client.getRun(threadId)).lastSeq);
  assert.equal(await listener.evaluate(({ connections }) => connections), 2);
});

test("it watches the runs", async (t) => {
  const { server, page } = await startWithPage(t);
  const listener = await listen(page, server.url, "WatchRuns", { state: "RUN_STATE_ENDED" });
  await hears(listener, "heartbeat");
  const { runId } = await server.client().run("Go.");
  await hears(listener, "run");

  const run = await listener.evaluate(({ messages }) => messages.find(({ run }) => run)?.run);
  assert.deepEqual([run?.runId, run?.state], [runId, "RUN_STATE_ENDED"]);
});

test("a refusal makes it give up, and a fetch of the same address has the reason", async (t) => {
  const { server, page } = await startWithPage(t);
  const request = { threadId: "0".repeat(32) };
  const listener = await listen(page, server.url, "Watch", request);
  assert.equal(await listener.evaluate(({ end }) => end), undefined);

  const body = await page.evaluate(
    async (args) => (await fetch(app.urlOf(...args), { headers: { accept: "text/event-stream" } })).text(),
    [server.url, "Watch", request] as const,
  );
  const { code, details } = JSON.parse(body) as { code: string; details: { value: string }[] };
  assert.equal(code, "not_found");
  assert.match(Buffer.from(details[0]?.value ?? "", "base64").toString(), /THREAD_NOT_FOUND/);
});
