import assert from "node:assert/strict";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";

import { type Client, type GetUsageOptions, Priority, type TenterError, type Thread } from "../src/index.js";
import { assertWholeLog, eventsOf, gate, toArray, until } from "./support/helpers.js";
import { BRIEF, EXPIRED, Issuer, LASTING } from "./support/issuer.js";
import { Server, TENANTS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

const ADA = "ada-0123456789abcdef";
const BOB = "bob-0123456789abcdef";
const AUDIT = "audit-0123456789abcdef";
const WORKER = "worker-0123456789abcdef";

async function start(t: TestContext) {
  const issuer = await Issuer.start(t);
  const server = await Server.start(t, TENANTS, ["--tokens", join(TENANTS, "tokens.yaml"), ...issuer.flags]);
  /** Its function gives the call's principal, once `opened` has resolved. */
  const attach = (opened?: Promise<void>) =>
    startWorker(t, { server: server.url, token: WORKER }, async ({ principal }) => {
      await opened;
      return principal;
    });
  return { issuer, server, attach };
}

function ask(client: Client, customer: string) {
  return client.run("Go", { profile: "quick", labels: { customer } });
}

test("the caller is told its rights and scopes", async (t) => {
  const { server, issuer } = await start(t);
  const bob = await server.client({ token: BOB }).getCaller();
  assert.deepEqual([bob.principal, bob.profiles?.names, bob.labels], ["bob", ["quick"], { customer: "shop" }]);
  assert.ok(bob.rights.includes("call"));
  const eve = await server.client({ token: issuer.token(LASTING) }).getCaller();
  assert.deepEqual([eve.principal, Boolean(eve.expireTime)], ["oidc:eve", true]);
});

test("usage is joined from its pages, and filtered", async (t) => {
  const { server } = await start(t);
  const ada = server.client({ token: ADA });
  await ask(ada, "a");
  await ask(ada, "b");
  await ask(server.client({ token: BOB }), "shop");

  const usage = await ada.getUsage({ groupBy: ["label.customer"], pageSize: 1 });
  assert.deepEqual(usage, await ada.getUsage({ groupBy: ["label.customer"] }));
  assert.deepEqual([usage.total?.runs, usage.rows.map(({ group }) => group["label.customer"])], [2n, ["a", "b"]]);
  assert.deepEqual(usage.labelKeys, ["customer"]);
  assert.equal(usage.quotas.find(({ value }) => value === "b")?.tokens?.left, 0n);
  assert.match(JSON.stringify(usage), /"runs":"2"/);

  const inHours = (hours: number) => new Date(Date.now() + hours * 3_600_000);
  const audit = server.client({ token: AUDIT });
  for (const [filters, runs] of [
    [{ endTime: inHours(2) }, 3n],
    [{ endTime: inHours(-22) }, 0n],
    [{ startTime: inHours(2) }, 0n],
    [{ principal: "bob" }, 1n],
    [{ labels: { customer: "a" } }, 1n],
  ] satisfies [GetUsageOptions, bigint][]) {
    assert.equal((await audit.getUsage(filters)).total?.runs, runs, inspect(filters));
  }
});

test("lists are filtered by principal", async (t) => {
  const { server } = await start(t);
  const ada = server.client({ token: ADA });
  await ask(ada, "a");
  await ask(server.client({ token: BOB }), "shop");
  const runs = await toArray(server.client({ token: AUDIT }).listRuns({ principal: "bob" }));
  assert.deepEqual([runs.length, runs[0]?.principal], [1, "bob"]);
  await assert.rejects(toArray(ada.listRuns({ principal: "bob" })), { reason: "NOT_PERMITTED" });
  await assert.rejects(toArray(ada.listPending({ principal: "bob" })), { reason: "NOT_PERMITTED" });
});

test("a quota rejects, and is not waited for", async (t) => {
  const { server, attach } = await start(t);
  const token = t.mock.fn(() => ADA);
  const client = server.client({ token });
  await ask(client, "a");
  token.mock.resetCalls();
  await assert.rejects(
    ask(client, "a"),
    ({ reason, retryAfterMs = 0 }: TenterError) => reason === "QUOTA_EXCEEDED" && retryAfterMs > 0,
  );
  assert.equal(token.mock.callCount(), 1);
  await assert.rejects(ask(client, "a"), {
    metadata: { per: "label.customer", value: "a", limit: "max_tokens", window: "month" },
  });

  attach(gate().opened);
  await client.spawn("Go");
  token.mock.resetCalls();
  await assert.rejects(ask(client, "b"), {
    code: "RESOURCE_EXHAUSTED",
    reason: "QUOTA_EXCEEDED",
    retryAfterMs: 1000,
    metadata: { per: "principal", value: "ada", limit: "max_live_runs" },
  });
  assert.equal(token.mock.callCount(), 1);
});

test("a run has its priority, and a call its principal", async (t) => {
  const { server, attach } = await start(t);
  attach();
  const client = server.client({ token: ADA });
  const chat = client.conversation("c1", { priority: Priority.BATCH });
  for (const [{ runId, output }, priority] of [
    [await client.run("Go", { priority: Priority.BATCH }), Priority.BATCH],
    [await (await chat.send("Go")).result(), Priority.BATCH],
    [await (await chat.send("Go", { priority: Priority.UNSPECIFIED })).result(), Priority.UNSPECIFIED],
  ] as const) {
    assert.deepEqual([output, (await client.getRun(runId)).run.priority], ["ada", priority]);
  }
});

for (const cancelOnDisconnect of [false, true]) {
  test(`a stream outlasts its tokens, with cancelOnDisconnect ${cancelOnDisconnect}`, async (t) => {
    const { server, issuer, attach } = await start(t);
    const { opened, open } = gate();
    attach(opened);
    let asked = 0;
    const token = () => {
      // More of them expire than may do so in a row.
      if (++asked === 5) open();
      return Promise.resolve(issuer.token(asked < 5 ? BRIEF : LASTING));
    };
    const thread = await server.client({ token }).spawn("Go", { cancelOnDisconnect });
    assertWholeLog(await eventsOf(thread));
    assert.equal((await thread.result()).output, "oidc:eve");
  });
}

test("a call is repeated with a new token, whatever the patience", async (t) => {
  const { server, issuer } = await start(t);
  let asked = 0;
  const client = server.client({ token: () => issuer.token(++asked % 2 ? EXPIRED : LASTING), patienceMs: 0 });
  assert.equal((await client.getCaller()).principal, "oidc:eve");
  // The attempt that was refused cannot have deleted it.
  await assert.rejects(client.deleteConversation("none"), { reason: "CONVERSATION_NOT_FOUND" });
});

test("an expired token that is not replaced rejects, and never shows", async (t) => {
  const { server, issuer } = await start(t);
  const stale = issuer.token(EXPIRED);
  const source = t.mock.fn(() => stale);
  for (const token of [stale, () => source()]) {
    const client = server.client({ token });
    const { worker, log, done } = startWorker(t, { server: server.url, token }, () => null);
    for (const call of [() => done, () => client.getCaller(), () => client.run("Go")]) {
      const refused = call();
      await assert.rejects(refused, { code: "UNAUTHENTICATED", reason: "TOKEN_EXPIRED" });
      const shown = [client, worker, log, await refused.catch((error: unknown) => error)];
      assert.ok(!inspect(shown, { depth: null, showHidden: true }).includes(stale));
    }
  }
  assert.equal(source.mock.callCount(), 3 * 4);
});

test("a fixed token ends its stream, but not the run", async (t) => {
  const { server, issuer, attach } = await start(t);
  const { opened, open } = gate();
  attach(opened);
  const thread = await server.client({ token: issuer.token(LASTING) }).spawn("Go");
  const brief = server.client({ token: issuer.token(BRIEF) });
  await assert.rejects(brief.watch(thread.id).result(), { reason: "TOKEN_EXPIRED" });
  open();
  assert.ok((await thread.result()).ok);
});

test("a token function that fails or hangs rejects the call", async (t) => {
  const { server } = await start(t);
  const failure = new Error("no token today");
  await assert.rejects(server.client({ token: () => Promise.reject(failure) }).run("Go"), failure);
  await assert.rejects(server.client({ token: () => "sec\nsecret" }).getCaller(), {
    message: "the token must be printable ASCII",
  });

  const client = server.client({ token: () => new Promise(() => undefined) });
  const stop = new AbortController();
  const [aborted, closed] = [client.getCaller({ signal: stop.signal }), client.getCaller()];
  stop.abort(failure);
  await assert.rejects(aborted, failure);
  client.close();
  await assert.rejects(closed, { name: "AbortError" });
});

test("an issuer that is away is waited for", async (t) => {
  const issuer = await Issuer.start(t);
  issuer.isDown = true;
  const server = await Server.start(t, TENANTS, issuer.flags);
  const hasty = server.client({ token: issuer.token(LASTING), patienceMs: 0 });
  await assert.rejects(hasty.getCaller(), { code: "UNAVAILABLE", reason: "ISSUER_UNAVAILABLE" });
  let asked = 0;
  const token = () => {
    issuer.isDown = ++asked < 2;
    return issuer.token(LASTING);
  };
  assert.equal((await server.client({ token }).getCaller()).principal, "oidc:eve");
});

test("a worker outlasts its tokens, and a function that fails", async (t) => {
  const { server, issuer } = await start(t);
  let asked = 0;
  const token = () => {
    if (++asked === 1) throw new Error("no token today");
    return issuer.token(asked < 6 ? BRIEF : LASTING);
  };
  const { logs } = startWorker(t, { server: server.url, token }, () => "Done.");
  await logs(/no token today/);
  await until(() => asked === 6);
  assert.equal((await server.client({ token: ADA }).run("Go")).output, "Done.");
});

test("an answer waits for room to wake its run", async (t) => {
  const server = await Server.start(t, join(TENANTS, "../crowded"));
  const hasty = server.client({ patienceMs: 0 });
  let busy: Thread | undefined;
  for (const goal of ["Pick a colour", "Pick a colour", "Work"]) {
    // It gets in once the run before it sleeps.
    await until(async () => Boolean((busy = await hasty.spawn(goal, { interactive: true }).catch(() => undefined))));
  }
  const pending = await toArray(hasty.listPending());
  const [first = "", second = ""] = pending.map(({ kind }) => (kind.case === "question" ? kind.value.questionId : ""));
  await hasty.answer(first, "Red");
  await assert.rejects(hasty.answer(second, "Blue"), { reason: "TOO_MANY_RUNS" });
  let asked = 0;
  const token = async () => {
    if (++asked === 2) await busy?.cancel();
    return "";
  };
  await server.client({ token }).answer(second, "Blue");
  assert.ok(asked >= 2);
});
