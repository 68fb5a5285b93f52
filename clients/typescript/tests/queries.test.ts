import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { type Client, type GetChangeOptions, proto, TableFile } from "../src/index.js";
import { SCENARIO, Server, STEPS, tempDir } from "./support/server.js";

async function start(t: TestContext): Promise<Client> {
  const folder = join(tempDir(), "app");
  mkdirSync(folder);
  return (await Server.start(t, STEPS, ["--workspace", folder, "--no-sandbox"])).client();
}

test("a table's rows are joined up to maxRows", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const lines = Array.from({ length: 2100 }, (_, n) => `${n},city ${n}`);
  const table = new TableFile("csv", Buffer.from(["n,city", ...lines].join("\n")));
  const { runId } = await client.run("Read", { inputs: { table, note: "Text." } });

  for (const maxRows of [undefined, 2, 1001, 2 ** 40]) {
    const { columns, rows, rowCount, nextPageToken } = await client.getTable(runId, "table", { maxRows });
    const got = rows.map(({ cells }) => cells.join());
    assert.deepEqual(got, lines.slice(0, maxRows));
    assert.deepEqual([columns.map(({ name }) => name), rowCount], [["n", "city"], 2100n]);
    assert.equal(nextPageToken !== "", rows.length < 2100);
  }
  await assert.rejects(client.getTable(runId, "note"), { code: "FAILED_PRECONDITION", reason: "NOT_A_TABLE" });
  for (const maxRows of [0, -1, NaN]) {
    await assert.rejects(client.getTable(runId, "table", { maxRows }), { name: "RangeError", message: /maxRows/ });
  }
});

test("each step has its patch while the thread works", async (t) => {
  const client = await start(t);
  const thread = await client.spawn("Write", { profile: "writer" });
  const seqs: bigint[] = [];
  for await (const update of thread) {
    if (update.type === "event" && update.event.kind.case === "toolResult") seqs.push(update.event.seq);
    if (seqs.length === 4) break;
  }
  const [first, second, , last] = seqs;
  const edits = async (options: GetChangeOptions) =>
    new TextDecoder().decode(await client.getChange(thread.id, options)).match(/^[+-]\w+$/gm);

  assert.deepEqual(await edits({ atSeq: second }), ["+two"]);
  assert.deepEqual(await edits({ atSeq: second, afterSeq: first }), ["-one", "+two"]);
  await assert.rejects(edits({ atSeq: last }), { code: "FAILED_PRECONDITION", reason: "FILES_NOT_RECORDED" });
});

test("a run has its threads up to maxThreads, each with its policy", async (t) => {
  const client = await start(t);
  const { runId } = await client.run("Lead", { policy: { sandbox: proto.Sandbox.READ_ONLY } });

  const paths = async (maxThreads?: number) =>
    (await client.getRun(runId, { maxThreads })).threads.map(({ path }) => path);
  assert.deepEqual([await paths(1), await paths()], [["lead"], ["lead", "lead/helper"]]);
  await assert.rejects(paths(0), { name: "RangeError", message: /maxThreads/ });

  const policy = (await client.getRun(runId)).threads[1]?.policy;
  assert.equal(policy?.sandbox, proto.Sandbox.READ_ONLY);
  assert.ok(policy.layers.some(({ source, path }) => source === proto.PolicySource.SPAWN && path === "lead"));
});

test("profiles come with the workspaces and models", async (t) => {
  const { profiles, root, workspaces, models } = await (await start(t)).listProfiles();
  assert.deepEqual([root, workspaces, models], ["lead", ["app"], ["small"]]);

  const { instructions, model, tools, policy, budget } =
    profiles.find(({ name }) => name === "writer") ?? assert.fail();
  assert.deepEqual([instructions.trim(), model, tools], ["Writes four versions.", "small", ["write_file"]]);
  assert.deepEqual([policy?.tools?.names, Number(budget?.maxLlmCalls)], [["write_file"], 9]);
});
