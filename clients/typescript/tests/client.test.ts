import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { context, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";

import type { ListRunsOptions } from "../src/index.js";
import { ChangeState, Json, Outcome, Reference, RunState, TableFile, ToolStatus } from "../src/index.js";
import { eventsOf, firstOf, ofKind, toArray, until } from "./support/helpers.js";
import { FILES, SCENARIO, Server, tempDir, WORKERS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

test("text, JSON, tables and references keep their kind", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const path = join(tempDir(), "sales.CSV");
  writeFileSync(path, "city,sold\nOslo,3\n");
  const table = await TableFile.read(path);
  const { runId } = await client.run("Go", { inputs: { table, text: "[1]", json: [1], word: new Json("one") } });

  const values = await Promise.all(["table", "text", "json", "word"].map((key) => client.getValue(runId, key)));
  assert.deepEqual(values, [table, "[1]", [1], "one"]);
  const copied = await client.run("Echo", { profile: "echo", inputs: { copy: new Reference(runId, "json") } });
  assert.deepEqual(copied.output, { copy: [1] });
  await assert.rejects(TableFile.read("sales.xls"), TypeError);
});

test("the options of a spawn reach the server", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const options = { requestId: "once", sessionId: "s", criteria: ["Short"], budget: { maxTokens: 5000, maxDepth: 0 } };
  const history = [{ role: "assistant", text: "Hello." } as const];
  const spawn = () => client.spawn("Go", { ...options, history, policy: { tools: [] } });
  const thread = await spawn();

  const { sessionId, assignment, budget, policy } = (await firstOf(thread, "spawned")).kind.value;
  assert.deepEqual([sessionId, assignment?.criteria, budget?.maxTokens, budget?.maxDepth], ["s", ["Short"], 5000n, 0]);
  assert.deepEqual([policy?.tools?.names, policy?.skills], [[], undefined]);
  assert.match(JSON.stringify(await client.getValue(thread.id, "history")), /assistant.*Hello\./);
  assert.equal((await spawn()).id, thread.id);
  await assert.rejects(client.spawn("Other", options), { reason: "REQUEST_ID_REUSED" });
});

test("runs are listed across pages, shown and deleted", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const ids = [];
  for (const team of ["a", "b", "a", "a"]) ids.push((await client.run("Go", { labels: { team } })).runId);
  const [first = "", , third, fourth] = ids;

  const runs = await toArray(client.listRuns({ labels: { team: "a" }, state: RunState.ENDED, pageSize: 2 }));
  assert.deepEqual(
    runs.map(({ runId }) => runId),
    [fourth, third, first],
  );
  const { run, threads } = await client.getRun(first);
  assert.deepEqual([run.outcome, threads.map(({ path }) => path)], [Outcome.OK, ["quick"]]);
  const { root, profiles } = await client.listProfiles();
  assert.equal(root, "quick");
  assert.ok(profiles.some(({ name }) => name === "echo"));

  await client.deleteRun(first);
  await assert.rejects(client.deleteRun(first), { reason: "RUN_NOT_FOUND" });
});

test("runs are filtered by profile, outcome, config and time", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const quick = (await client.run("Go")).runId;
  // A Date drops parts of a millisecond, so the bound keeps clear of both runs.
  const between = new Date(Date.now() + 1);
  await until(() => Date.now() > between.getTime());
  const stalled = (await (await client.spawn("Wait", { profile: "stalled" })).cancel()).runId;
  const [first, second] = [(await client.getRun(quick)).run, (await client.getRun(stalled)).run];
  const found = async (filters: ListRunsOptions) => (await toArray(client.listRuns(filters))).map(({ runId }) => runId);

  assert.match(first.configHash, /^[0-9a-f]{64}$/);
  assert.deepEqual(await found({ profile: "quick" }), [quick]);
  assert.deepEqual(await found({ outcome: Outcome.CANCELLED }), [stalled]);
  assert.deepEqual(await found({ configHash: first.configHash }), [stalled, quick]);
  assert.deepEqual(await found({ configHash: "0".repeat(64) }), []);
  assert.deepEqual(await found({ spawnedAfter: between }), [stalled]);
  assert.deepEqual(await found({ spawnedBefore: between }), [quick]);
  assert.deepEqual(await found({ spawnedAfter: first.spawnTime }), [stalled]);
  assert.deepEqual(await found({ spawnedBefore: second.spawnTime }), [quick]);
  assert.deepEqual(await found({ state: RunState.PARKED }), []);
  await assert.rejects(found({ spawnedAfter: new Date("never") }), /spawnedAfter must be a valid Date/);
});

test("the prompt of a model call can be read", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const thread = await client.spawn("Count to three.");
  const [call] = ofKind(await eventsOf(thread), "llmCall");
  assert.ok(call);
  assert.match(call.kind.value.requestHash, /^[0-9a-f]+$/);

  const [system, user, ...rest] = (await client.getPrompt(thread.id, call.seq)).messages;
  assert.deepEqual([system?.role, user?.role, rest], ["system", "user", []]);
  assert.match(system?.content as string, /Answers at once\./);
  assert.match(user?.content as string, /Count to three\./);
  await assert.rejects(client.getPrompt(thread.id, 1n), { code: "NOT_FOUND", reason: "CALL_NOT_FOUND" });
});

test("a watch starts after a number, and need not follow", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const thread = await client.spawn("Wait", { profile: "stalled" });
  const { seq } = await firstOf(thread, "llmCall");

  const soFar = client.watch(thread.id, { afterSeq: seq - 1n, follow: false });
  assert.deepEqual(
    (await eventsOf(soFar)).map((event) => event.seq),
    [seq],
  );
  await assert.rejects(soFar.result(), /has not ended/);

  await thread.cancel();
  const pastTheEnd = client.watch(thread.id, { afterSeq: (await client.getRun(thread.id)).lastSeq });
  assert.deepEqual(await eventsOf(pastTheEnd), []);
  assert.equal((await pastTheEnd.result()).outcome, Outcome.CANCELLED);
});

test("a signal or a close stops the reading, and the run goes on", async (t) => {
  const server = await Server.start(t, SCENARIO);
  const [client, stop] = [server.client(), new AbortController()];
  const thread = await client.spawn("Wait", { profile: "stalled", signal: stop.signal });
  const waiting = thread.result();
  await assert.rejects(thread.result(), /already being read/);
  stop.abort(new Error("mine"));
  await assert.rejects(waiting, { message: "mine" });

  const watching = client.watch(thread.id).result();
  client.close();
  await assert.rejects(watching, { name: "AbortError" });
  assert.notEqual((await server.client().getRun(thread.id)).run.state, RunState.ENDED);
});

test("cancelOnDisconnect survives a restart and a loop that is left early", async (t) => {
  const server = await Server.start(t, SCENARIO);
  const client = server.client();
  const thread = await client.spawn("Wait", { profile: "stalled", cancelOnDisconnect: true });
  await firstOf(thread, "llmCall");
  await server.crash();
  await firstOf(thread, "resumed");
  assert.equal((await client.getRun(thread.id)).run.state, RunState.RUNNING);

  thread.close();
  assert.equal((await client.watch(thread.id).result()).outcome, Outcome.CANCELLED);
});

test("an approved write becomes a change that can be read and accepted", async (t) => {
  const folder = tempDir();
  const client = (await Server.start(t, FILES, ["--workspace", folder, "--no-sandbox"])).client();
  const thread = await client.spawn("Write", { policy: { ask: ["write_file"] } });
  const { approvalId } = (await firstOf(thread, "approvalRequested")).kind.value;
  assert.equal((await toArray(client.listRuns({ pendingApproval: true }))).length, 1);

  assert.match((await client.approve(approvalId, { approver: "operator" })).approver, /operator/);
  await assert.rejects(client.deny(approvalId), { reason: "APPROVAL_SETTLED" });
  const { change } = await thread.result();
  assert.match((await client.getChange(thread.id)).toString(), /^\+Noted\.$/m);
  assert.equal((await client.accept(thread.id, change?.tree ?? "")).state, ChangeState.MERGED);
  assert.equal(readFileSync(join(folder, "note.txt"), "utf8"), "Noted.\n");
});

test("a policy set on a running thread denies its call", async (t) => {
  const client = (await Server.start(t, FILES, ["--workspace", tempDir(), "--no-sandbox"])).client();
  const thread = await client.spawn("Write", { policy: { ask: ["write_file"] } });
  const { approvalId } = (await firstOf(thread, "approvalRequested")).kind.value;

  const seq = await client.setPolicy(thread.id, { tools: [] });
  // The policy may have settled the request already.
  await Promise.allSettled([client.approve(approvalId)]);
  const events = await eventsOf(thread);
  assert.equal(ofKind(events, "policySet")[0]?.seq, seq);
  assert.equal(ofKind(events, "toolResult")[0]?.kind.value.status, ToolStatus.DENIED);
});

test("the caller's trace reaches the run's events and its worker", async (t) => {
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  t.after(() => context.disable());
  const server = await Server.start(t, WORKERS);
  startWorker(t, { server: server.url }, () => trace.getSpanContext(context.active())?.traceId);
  const span = { traceId: "0123456789abcdef0123456789abcdef", spanId: "0123456789abcdef", traceFlags: 1 };

  const thread = await context.with(trace.setSpanContext(context.active(), span), () => server.client().spawn("Go"));
  assert.equal((await firstOf(thread, "spawned")).traceId, span.traceId);
  assert.equal((await thread.result()).output, span.traceId);
});
