// Each client in a page, on an origin that the server allows.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Outcome } from "tenter";

import { GOALS, PARENT, type Story } from "../page/story.js";
import type { TheirClient } from "../page/their-clients.js";
import { SCRIPTED, type Server, startWithPage, tempDir, toArray, until } from "./support/server.js";

const DONE = "Grüße, it is done.";

async function check(server: Server, story: Story): Promise<void> {
  const { task, followUp } = story;
  assert.deepEqual(story, {
    task: { runId: task.runId, question: "Which colour?", text: DONE, output: DONE },
    followUp: { runId: followUp.runId, text: "You are welcome." },
    cancelled: { text: "Begun ", outcome: Outcome.CANCELLED },
    refusals: {
      streaming: { code: "NOT_FOUND", reason: "PROFILE_NOT_FOUND" },
      unary: { code: "NOT_FOUND", reason: "RUN_NOT_FOUND" },
    },
  });

  // The follow-up's model saw the first turn, with the page's answer.
  const client = server.client();
  const events = (await toArray(client.watch(followUp.runId))).flatMap((one) =>
    one.type === "event" ? one.event : [],
  );
  const call = events.find(({ kind }) => kind.case === "llmCall") ?? assert.fail("no model was called");
  const prompt = JSON.stringify(await client.getPrompt(followUp.runId, call.seq));
  for (const text of [GOALS.task, "Ultramarine.", DONE]) assert.ok(prompt.includes(text), text);

  const rootSpan = () => server.spansOf(task.runId).find(({ span }) => span === "invoke_agent helper");
  await until(() => rootSpan() !== undefined);
  assert.equal(rootSpan()?.parent_span_id, PARENT.spanId);
  assert.deepEqual(new Set(server.spansOf(task.runId).map((span) => span.trace_id)), new Set([PARENT.traceId]));
}

for (const name of [
  "connect-web with JSON",
  "connect-web with binary",
  "connect-web with gRPC-Web",
  "connect-web with gRPC-Web in JSON",
  "grpc-web with text",
  "grpc-web with binary unary calls",
] satisfies TheirClient[]) {
  test(`${name} streams, answers, follows up, cancels, is refused and is traced`, async (t) => {
    const { server, page } = await startWithPage(t);
    await check(server, await page.evaluate(([name, url]) => app.theirStory(name, url), [name, server.url] as const));
  });
}

test("our client streams, answers, follows up, cancels, is refused and is traced", async (t) => {
  const { server, page } = await startWithPage(t);
  await check(server, await page.evaluate((server) => app.ourStory({ server }), server.url));
});

test("our client sends and gets large values, and prints them, with no Buffer", async (t) => {
  const { server, page } = await startWithPage(t);
  const seen = await page.evaluate(async (server) => {
    const client = new app.tenter.Client({ server });
    const text = "a,b\n" + `${"x".repeat(400)},2\n`.repeat(4_000);
    const data = new TextEncoder().encode(text);
    const { runId } = await client.run("Go.", {
      inputs: { id: 2n ** 63n + 1n, table: new app.tenter.TableFile("csv", data) },
    });
    const table = await client.getValue(runId, "table");
    return {
      id: await client.getValue(runId, "id"),
      isSame: table instanceof app.tenter.TableFile && new TextDecoder().decode(table.data) === text,
      printed: JSON.stringify(new app.tenter.Media(new Uint8Array([251, 255]))),
      hasWorker: "Worker" in app.tenter,
    };
  }, server.url);
  const printed = '{"data":"+/8=","name":"","mediaType":""}';
  assert.deepEqual(seen, { id: 2n ** 63n + 1n, isSame: true, printed, hasWorker: false });
});

test("over TLS and with a token, our client watches the runs and follows more threads than HTTP/1.1 could", async (t) => {
  const cwd = tempDir();
  const token = "ada-0123456789abcdef";
  writeFileSync(join(cwd, "tokens.yaml"), JSON.stringify({ tokens: [{ principal: "ada", token, may: ["call"] }] }));
  const request =
    "req -x509 -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout key -out cert";
  execFileSync("openssl", request.split(" "), { cwd, stdio: "pipe" });
  const flags = ["--tls-cert", join(cwd, "cert"), "--tls-key", join(cwd, "key"), "--tokens", join(cwd, "tokens.yaml")];
  const { server, page } = await startWithPage(t, SCRIPTED, flags);

  const seen = await page.evaluate(
    async ({ server, token, goal }) => {
      const client = new app.tenter.Client({ server, token });
      const changes = await client.watchRuns({ state: app.tenter.RunState.ENDED });
      const threads = await Promise.all(Array.from({ length: 10 }, () => client.spawn(goal)));
      await Promise.all(threads.map((thread) => thread.cancel()));
      const ended = [];
      for await (const { runId } of changes) if (ended.push(runId) === threads.length) break;
      const stranger = new app.tenter.Client({ server }).getCaller();
      const refusal = await stranger.catch((error: unknown) => (error as { reason: string }).reason);
      return { spawned: threads.map(({ id }) => id).sort(), ended: ended.sort(), refusal };
    },
    { server: `https://${server.address}`, token, goal: GOALS.stalled },
  );
  assert.deepEqual([seen.ended, seen.refusal], [seen.spawned, "BAD_TOKEN"]);
});
