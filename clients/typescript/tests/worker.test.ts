import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { GrpcChannel } from "../src/node/channel.js";
import { Endpoint } from "../src/node/endpoint.js";
import { type Call, Failure, Frame, Outcome, proto, TableFile } from "../src/index.js";
import { eventsOf, firstOf, gate, ofKind, until } from "./support/helpers.js";
import { Proxy } from "./support/proxy.js";
import { Server, WORKERS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

/** Returns once the server has sent so many heartbeats, and the thread has not ended. */
async function heartbeats(server: Server, threadId: string, count: number): Promise<void> {
  const channel = new GrpcChannel(new Endpoint({ server: server.url }));
  for await (const { kind } of channel.stream(proto.AgentService.method.watch, { threadId })) {
    if (kind.case === "heartbeat" && --count === 0) break;
  }
  channel.close();
  assert.equal(count, 0, "the thread ended");
}

test("a function gets its call, and inputs of every kind and size", async (t) => {
  const server = await Server.start(t, WORKERS);
  const calls: Call[] = [];
  startWorker(t, { server: server.url }, (call) => {
    calls.push(call);
    return call.inputs.text;
  });
  const text = "x".repeat(5 << 20);
  const inputs = { text, id: 2n ** 60n + 1n, table: new TableFile("csv", Buffer.from("city,sold\nOslo,3\nRome,\n")) };
  const { output, runId } = await server.client().run("Work", { inputs, labels: { team: "a" } });

  assert.ok(output === text);
  const [call] = calls;
  assert.ok(call?.id && call.deadline instanceof Date && call.inputs.table instanceof Frame);
  assert.deepEqual(
    [call.attempt, call.runId, call.threadId, call.path, call.goal, call.labels, call.inputs.id],
    [1, runId, runId, "job", "Work", { team: "a" }, inputs.id],
  );
  assert.deepEqual(call.inputs.table.rows(), [
    { city: "Oslo", sold: 3 },
    { city: "Rome", sold: null },
  ]);
});

test("a frame that is returned is a table, which another run can read", async (t) => {
  const server = await Server.start(t, WORKERS);
  startWorker(t, { server: server.url }, ({ inputs: { table } }) =>
    table instanceof Frame ? table.rows() : new Frame([{ name: "sold", cells: [3, 4] }]),
  );
  const { output: table } = await server.client().run("Make");
  assert.ok(table instanceof TableFile);
  assert.deepEqual((await server.client().run("Read", { inputs: { table } })).output, [{ sold: 3 }, { sold: 4 }]);
});

test("a model calls a tool", async (t) => {
  const server = await Server.start(t, WORKERS);
  await startWorker(t, { server: server.url }, () => null).logs(/^attached/);
  const client = server.client();
  const { kind } = await firstOf(await client.spawn("Add", { profile: "adder" }), "toolResult");
  assert.equal(await client.resolve(kind.value.output), "9007199254740995");
});

test("what a function throws, or wrongly returns, fails just that call", async (t) => {
  class OutOfStock extends Error {}
  const server = await Server.start(t, WORKERS);
  const resultSchema = { type: "object", properties: { count: { type: "integer" } } };
  const jobs: Record<string, () => unknown> = {
    throws: () => Promise.reject(new OutOfStock("none left")),
    fails: () => Promise.reject(new Failure("data", "no_rows", "the table is empty")),
    unsendable: () => new Map(),
    misfit: () => ({ count: "many" }),
    fine: () => ({ count: 1 }),
  };
  startWorker(t, { server: server.url, offer: { resultSchema } }, ({ goal }) => jobs[goal]?.());
  const client = server.client();
  const errorOf = async (goal: string) => {
    const { error } = await client.run(goal);
    return [error?.category, error?.code, error?.message].join(" ");
  };

  assert.equal(await errorOf("throws"), "execution worker_exception OutOfStock: none left");
  assert.equal(await errorOf("fails"), "data no_rows the table is empty");
  assert.match(await errorOf("unsendable"), /worker_exception TypeError: a Map/);
  assert.match(await errorOf("misfit"), /result_schema .*count/);
  assert.deepEqual((await client.run("fine")).output, { count: 1 });
});

test("model calls are charged once for each key, and a refusal passes through", async (t) => {
  const server = await Server.start(t, WORKERS);
  startWorker(t, { server: server.url }, async (call) => [
    ...(await Promise.all([call.model("one", "Hello"), call.model("one", "Hello")])),
    await call.model("two", [{ role: "user", text: "Again" }], { system: "Be brief.", model: "other" }),
  ]);
  const client = server.client();
  const thread = await client.spawn("Ask");

  const models = ofKind(await eventsOf(thread), "llmCall").map(({ kind }) => kind.value.model);
  assert.deepEqual([models.length, models[1]], [2, "other"]);
  assert.deepEqual((await thread.result()).output, Array(3).fill("A model's answer."));
  assert.equal((await client.run("Ask", { budget: { maxLlmCalls: 1 } })).error?.code, "budget_exceeded");
});

test("a call that outlasts many heartbeats is dispatched once", async (t) => {
  const server = await Server.start(t, WORKERS);
  const finish = gate();
  let calls = 0;
  const job = () => {
    calls++;
    return finish.opened;
  };
  startWorker(t, { server: server.url, offer: { idempotent: true } }, job);
  startWorker(t, { server: server.url, offer: { idempotent: true } }, job);
  const thread = await server.client().spawn("Work");
  await until(() => calls > 0);

  await heartbeats(server, thread.id, 8);
  finish.open();
  assert.deepEqual([(await thread.result()).ok, calls], [true, 1]);
});

test("a cancel is confirmed only once the function has returned", async (t) => {
  const server = await Server.start(t, WORKERS);
  const [begun, told, finish] = [gate(), gate(), gate()];
  startWorker(t, { server: server.url }, async ({ signal }) => {
    begun.open();
    await once(signal, "abort");
    told.open();
    await finish.opened;
  });
  const thread = await server.client().spawn("Work");
  await begun.opened;

  const cancelling = thread.cancel();
  await told.opened;
  await heartbeats(server, thread.id, 2);
  finish.open();
  const { outcome, notes } = await cancelling;
  assert.deepEqual([outcome, notes], [Outcome.CANCELLED, []]);
});

test("a drain answers the open call, and lets a new version in", async (t) => {
  const server = await Server.start(t, WORKERS);
  const [client, begun, finish] = [server.client(), gate(), gate()];
  const old = startWorker(t, { server: server.url }, async () => {
    begun.open();
    await finish.opened;
    return "old";
  });
  const first = client.run("Work");
  await begun.opened;
  const next = startWorker(t, { server: server.url, offer: { idempotent: true } }, () => "new");
  await Promise.all([old.logs(/WORKER_MISMATCH/), next.logs(/WORKER_MISMATCH/)]);

  old.worker.drain();
  await next.logs(/^attached/);
  assert.equal((await client.run("Work")).output, "new");
  finish.open();
  await old.done;
  assert.equal((await first).output, "old");
});

test("a broken stream stops the open call, and the worker attaches again", async (t) => {
  const server = await Server.start(t, WORKERS);
  const proxy = await Proxy.start(t, server.port);
  const calls: Call[] = [];
  startWorker(t, { server: proxy.url, offer: { idempotent: true } }, async (call) => {
    calls.push(call);
    if (call.attempt === 1) await once(call.signal, "abort");
    return call.attempt;
  });
  const result = server.client().run("Work");
  await until(() => calls.length > 0);

  proxy.cut();
  assert.equal((await result).output, 2);
  assert.deepEqual([calls[0]?.signal.aborted, calls[0]?.id], [true, calls[1]?.id]);
});

test("a signal stops the worker and its open call", async (t) => {
  const server = await Server.start(t, WORKERS);
  const { stop, done } = startWorker(t, { server: server.url }, ({ signal }) => {
    setImmediate(() => stop.abort(new Error("mine")));
    return once(signal, "abort");
  });
  assert.equal((await server.client().run("Work")).error?.code, "outcome_unknown");
  await assert.rejects(done, { message: "mine" });
});

test("a worker follows the addresses of its host", async (t) => {
  const one = await Server.start(t, WORKERS);
  const other = await Server.start(t, WORKERS, [], `127.0.0.2:${one.port}`);
  let addresses = ["127.0.0.1"];
  const options = { server: `http://tenter.test:${one.port}`, lookup: () => Promise.resolve(addresses) };
  const { logs } = startWorker(t, options, () => "first");
  await logs(/^attached to 127.0.0.1/);

  addresses = ["127.0.0.1", "127.0.0.2"];
  await logs(/^attached to 127.0.0.2/);
  for (const server of [one, other]) assert.equal((await server.client().run("Work")).output, "first");

  // A worker that offers something else is let in only once the first has left.
  addresses = ["127.0.0.2"];
  await startWorker(t, { server: one.url, offer: { idempotent: true } }, () => "second").logs(/^attached/);
  assert.equal((await other.client().run("Work")).output, "first");
});

test("a worker that can never be admitted gives up", async (t) => {
  const { url } = await Server.start(t, WORKERS);
  await assert.rejects(startWorker(t, { server: url, pool: "poll" }, () => null).done, { reason: "UNKNOWN_WORKER" });
  await assert.rejects(startWorker(t, { server: url, offer: { resultSchema: { type: 5 } } }, () => null).done, {
    reason: "INVALID_FIELD",
    field: "announce.functions.job.result_schema",
  });
});
