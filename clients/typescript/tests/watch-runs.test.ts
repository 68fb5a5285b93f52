import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { Outcome, RunState } from "../src/index.js";
import { toArray } from "./support/helpers.js";
import { Proxy } from "./support/proxy.js";
import { SCENARIO, Server, tempDir } from "./support/server.js";

test("a run comes when it begins and when it ends, and leaving the loop closes the stream", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const changes = await client.watchRuns();
  const thread = await client.spawn("Wait", { profile: "stalled" });
  await thread.cancel();
  const runs = [];
  for await (const run of changes) {
    runs.push(run);
    if (run.state === RunState.ENDED) break;
  }

  assert.deepEqual(new Set(runs.map(({ runId }) => runId)), new Set([thread.id]));
  assert.deepEqual([runs[0]?.outcome, runs.at(-1)?.outcome], [Outcome.UNSPECIFIED, Outcome.CANCELLED]);
  await assert.rejects(toArray(changes), { name: "AbortError" });
});

test("the filters are those of listRuns", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const filters = { state: RunState.ENDED, labels: { team: "a" }, spawnedAfter: new Date(1) };
  const changes = await client.watchRuns(filters);
  await client.run("Count");
  const { runId } = await client.run("Count", { labels: filters.labels });

  const { value: run } = await changes[Symbol.asyncIterator]().next();
  assert.deepEqual([run?.runId, run?.state], [runId, RunState.ENDED]);
  assert.deepEqual(await toArray(client.listRuns(filters)), [run]);
  await assert.rejects(client.watchRuns({ spawnedAfter: new Date(NaN) }), TypeError);
});

test("opening is tried again, and a later break is an error", async (t) => {
  const server = await Server.start(t, SCENARIO);
  const proxy = await Proxy.start(t, server.port);
  const client = server.client({ server: proxy.url });
  await client.listProfiles();
  proxy.isDeaf = true;
  const opening = client.watchRuns({ sessionId: "marker" });
  await proxy.carries(Buffer.from("marker"));
  proxy.cut();
  const changes = await opening;

  proxy.cut();
  await assert.rejects(toArray(changes), { name: "TenterError", reason: undefined });
});

test("a refusal rejects the call itself", async (t) => {
  const file = join(tempDir(), "tokens.yaml");
  writeFileSync(file, "tokens: [{principal: ada, token: ada-0123456789abcdef, may: [call]}]");
  const server = await Server.start(t, SCENARIO, ["--tokens", file]);
  await assert.rejects(server.client().watchRuns(), { reason: "BAD_TOKEN" });
});

test("closing and a signal each end a read that is open", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const stop = new AbortController();
  const [closed, aborted] = await Promise.all([client.watchRuns(), client.watchRuns({ signal: stop.signal })]);
  const ends = [assert.rejects(toArray(closed), { name: "AbortError" }), assert.rejects(toArray(aborted), /mine/)];
  closed.close();
  stop.abort(new Error("mine"));
  await Promise.all(ends);
});
