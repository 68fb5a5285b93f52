import assert from "node:assert/strict";
import { test } from "node:test";

import { create, toBinary } from "@bufbuild/protobuf";
import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { z } from "zod";

import { type Client, Outcome, proto, type RerunOptions, RunState, ToolStatus } from "../src/index.js";
import { lastPrompt, startDesk } from "./support/desk.js";
import { assertWholeLog, eventsOf, firstOf, ofKind, toArray, until } from "./support/helpers.js";
import { Proxy } from "./support/proxy.js";
import { SCENARIO, Server, SUPPORT } from "./support/server.js";

const profile = "billing";
const GREETING = "Grüße from the helper.";

/** The two ways to make a run from the one that has `event`. */
const WAYS = Object.entries({
  fork: (client: Client, { runId, seq }: proto.Event, options?: RerunOptions) => client.fork(runId, seq, options),
  rerun: (client: Client, { runId }: proto.Event, options?: RerunOptions) => client.rerun(runId, options),
});

/** The `llmCall` of a run whose model does not answer it. */
async function stall(client: Client): Promise<proto.Event> {
  return firstOf(await client.spawn("Wait", { profile: "stalled" }), "llmCall");
}

test("a fork copies its source's events, and goes on with a steer", async (t) => {
  const client = (await Server.start(t, SUPPORT)).client();
  const source = await client.spawn("Hi");
  const before = await eventsOf(source);
  const steers = ["Be brief.", { path: "helper", message: "Be kind." }];
  const fork = await client.fork(source.id, BigInt(before.length), { steers, deltas: true });
  const updates = await toArray(fork);

  const events = updates.flatMap((update) => (update.type === "event" ? [update.event] : []));
  assertWholeLog(events);
  const { run } = await client.getRun(fork.id);
  assert.deepEqual([run.sourceRunId, ofKind(events, "forked")[0]?.seq], [source.id, run.sourceSeq + 1n]);
  assert.equal(ofKind(events, "llmResult").length, 2);
  assert.equal(updates.map((update) => (update.type === "delta" ? update.delta.text : "")).join(""), GREETING);
  assert.match(await lastPrompt(client, fork.id), /Be brief\..*Be kind\./);
  assert.deepEqual(await eventsOf(client.watch(source.id)), before);
});

test("a rerun asks no model, calls no tool again, and has each answer's text", async (t) => {
  const { client, refunds } = await startDesk(t);
  const source = await client.run("Refund", { profile, onApproval: () => true });
  const rerun = await client.rerun(source.runId, { deltas: true, onApproval: () => assert.fail("it was asked") });

  const texts = [];
  for await (const update of rerun) {
    assert.equal(update.type, "event");
    const { kind } = update.event;
    if (kind.case === "llmResult" || kind.case === "toolResult") assert.ok(kind.value.reused);
    if (kind.case === "llmResult") texts.push(await client.resolve(kind.value.text));
  }
  const result = await rerun.result();
  assert.deepEqual([texts, result.output, refunds.length], [["One moment.", "Done."], "Done.", 1]);
  const { run } = await client.getRun(rerun.id);
  assert.deepEqual([run.sourceRunId, run.usage?.llmCalls ?? 0], [source.runId, 0]);
});

test("a copied approval reaches no callback, and is asked again with a new id", async (t) => {
  const { client, refunds } = await startDesk(t);
  const waiting = await firstOf(await client.spawn("Refund", { profile }), "approvalRequested");
  const asked: string[] = [];
  const fork = await client.fork(waiting.runId, waiting.seq, {
    liveTools: true,
    onApproval: ({ id }) => (asked.push(id), true),
  });

  const [copied, fresh] = ofKind(await eventsOf(fork), "approvalRequested");
  assert.equal(copied?.seq, waiting.seq);
  assert.notEqual(fresh?.kind.value.approvalId, copied.kind.value.approvalId);
  assert.deepEqual([asked, refunds.length], [[fresh?.kind.value.approvalId], 1]);
  assert.deepEqual(
    (await toArray(client.listPending())).map(({ runId }) => runId),
    [waiting.runId],
  );
});

test("a copied question reaches no callback, and is asked again with a new id", async (t) => {
  const client = (await Server.start(t, SUPPORT)).client();
  const waiting = await firstOf(await client.spawn("Pick a colour", { interactive: true }), "questionAsked");
  const asked: string[] = [];
  const fork = await client.fork(waiting.runId, waiting.seq, { onQuestion: ({ id }) => (asked.push(id), "Mauve.") });

  const [copied, fresh] = ofKind(await eventsOf(fork), "questionAsked");
  assert.equal(copied?.seq, waiting.seq);
  assert.notEqual(fresh?.kind.value.questionId, copied.kind.value.questionId);
  assert.deepEqual(asked, [fresh?.kind.value.questionId]);
  assert.match(await lastPrompt(client, fork.id), /Mauve\./);
});

test("an output type parses the answer of a fork and of a rerun", async (t) => {
  const client = (await Server.start(t, SUPPORT)).client();
  const output = z.object({ serious: z.boolean(), since: z.string().transform((day) => new Date(day)) });
  const { runId } = await client.run("Rate", { profile: "judge", output });
  for (const thread of [await client.fork(runId, 1n, { output }), await client.rerun(runId, { output })]) {
    const result = await thread.result();
    assert.ok(result.ok);
    assert.equal(result.output.since.getUTCFullYear(), 2026);
  }
});

test("a refusal has its reason, and starts no run", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const { runId } = await client.run("Count");
  const { lastSeq } = await client.getRun(runId);
  await assert.rejects(client.fork(runId, lastSeq + 1n), { code: "OUT_OF_RANGE", reason: "SEQ_PAST_END" });
  const steers = [{ path: "quick/nobody", message: "Hello" }];
  await assert.rejects(client.fork(runId, lastSeq, { steers }), { reason: "THREAD_NOT_FOUND" });
  await client.deleteRun(runId);
  await assert.rejects(client.rerun(runId), { reason: "RUN_NOT_FOUND" });
  assert.deepEqual(await toArray(client.listRuns()), []);
});

for (const [way, start] of WAYS) {
  test(`a ${way} makes a call that its source has not only with liveTools`, async (t) => {
    const { client, refunds } = await startDesk(t);
    const waiting = await firstOf(await client.spawn("Refund", { profile }), "approvalRequested");
    const statuses = async (liveTools: boolean) => {
      const events = await eventsOf(await start(client, waiting, { liveTools, onApproval: () => true }));
      return ofKind(events, "toolResult").map(({ kind }) => kind.value.status);
    };
    assert.deepEqual([await statuses(false), refunds.length], [[ToolStatus.DENIED], 0]);
    assert.deepEqual([await statuses(true), refunds.length], [[ToolStatus.OK], 1]);
  });

  test(`a ${way} whose answer is lost happens once, and its broken stream resumes with a watch`, async (t) => {
    const server = await Server.start(t, SCENARIO);
    const proxy = await Proxy.start(t, server.port);
    const [direct, client] = [server.client(), server.client({ server: proxy.url })];
    const countRuns = async () => (await toArray(direct.listRuns())).length;
    const call = await stall(client);

    proxy.isDeaf = true;
    const starting = start(client, call);
    await until(async () => (await countRuns()) > 1);
    proxy.cut();
    const thread = await starting;
    assert.equal(await countRuns(), 2);

    const reading = eventsOf(thread);
    proxy.cut();
    await proxy.carries(toBinary(proto.WatchRequestSchema, create(proto.WatchRequestSchema, { threadId: thread.id })));
    await direct.cancel(thread.id);
    assertWholeLog(await reading);
  });

  test(`a ${way} with cancelOnDisconnect survives a restart, and ends when it is closed`, async (t) => {
    const server = await Server.start(t, SCENARIO);
    const client = server.client();
    const call = await stall(client);
    const thread = await start(client, call, { cancelOnDisconnect: true });
    await server.crash();
    await firstOf(thread, "resumed");
    assert.equal((await client.getRun(thread.id)).run.state, RunState.RUNNING);

    thread.close();
    assert.equal((await client.watch(thread.id).result()).outcome, Outcome.CANCELLED);
    assert.equal((await client.getRun(call.runId)).run.state, RunState.RUNNING);
  });

  test(`a ${way} has the caller's request id and trace`, async (t) => {
    context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
    t.after(() => context.disable());
    const client = (await Server.start(t, SCENARIO)).client();
    const ended = await firstOf(await client.spawn("Count"), "ended");
    const span = { traceId: "0123456789abcdef0123456789abcdef", spanId: "0123456789abcdef", traceFlags: 1 };
    const again = () => start(client, ended, { requestId: "mine" });

    const thread = await context.with(trace.setSpanContext(context.active(), span), again);
    assert.equal((await firstOf(thread, "ended")).traceId, span.traceId);
    assert.equal((await (await again()).result()).runId, thread.id);
  });
}
