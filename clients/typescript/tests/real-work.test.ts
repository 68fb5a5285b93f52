import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { ChangeState, type Client, type proto, TenterError } from "../src/index.js";
import { firstOf, toArray } from "./support/helpers.js";
import { FILES, Server, tempDir } from "./support/server.js";

const checks = ["cat note.txt"];

async function start(t: TestContext, folder = tempDir()): Promise<Client> {
  return (await Server.start(t, FILES, ["--workspace", folder, "--no-sandbox"])).client();
}

function listener() {
  const pieces: Uint8Array[] = [];
  return {
    onCommandOutput: ({ data }: proto.CommandOutput) => pieces.push(data),
    heard: () => Buffer.concat(pieces).toString(),
  };
}

test("only a merged change is reverted, and a repeat changes nothing", async (t) => {
  const folder = tempDir();
  const client = await start(t, folder);
  const { runId, change } = await client.run("Write");
  await assert.rejects(client.revert(runId), { code: "FAILED_PRECONDITION", reason: "NOT_REVERTIBLE" });

  assert.equal((await client.accept(runId, change?.tree ?? "")).state, ChangeState.MERGED);
  assert.equal((await client.revert(runId)).state, ChangeState.REVERTED);
  assert.deepEqual(readdirSync(folder), []);

  writeFileSync(join(folder, "note.txt"), "Noted.\n");
  assert.equal((await client.revert(runId)).state, ChangeState.REVERTED);
  assert.deepEqual(readdirSync(folder), ["note.txt"]);
});

test("hosts reach the server", async (t) => {
  const client = await start(t);
  for (const hosts of [undefined, [], ["*.example.com", "example.com:443"]]) {
    const spawned = await firstOf(await client.spawn("Write", { policy: { hosts } }), "spawned");
    assert.deepEqual(spawned.kind.value.policy?.hosts?.names, hosts);
  }
});

test("deltas alone give only events and model text", async (t) => {
  const updates = await toArray(await (await start(t)).spawn("Write", { checks, deltas: true }));
  assert.deepEqual(new Set(updates.map(({ type }) => type)), new Set(["event", "delta"]));
  assert.equal(updates.map((update) => (update.type === "delta" ? update.delta.text : "")).join(""), "Done.");
});

test("a spawn and a watch hear a command, and still give only events", async (t) => {
  const client = await start(t);
  const [first, second] = [listener(), listener()];
  const policy = { ask: ["write_file"] };
  const thread = await client.spawn("Write", { checks, policy, onCommandOutput: first.onCommandOutput });
  const updates = [];
  for await (const update of client.watch(thread.id, { onCommandOutput: second.onCommandOutput })) {
    updates.push(update);
    if (update.type === "event" && update.event.kind.case === "approvalRequested") {
      await client.approve(update.event.kind.value.approvalId);
    }
  }
  updates.push(...(await toArray(thread)));

  assert.ok(updates.every(({ type }) => type === "event"));
  assert.deepEqual([first.heard(), second.heard()], ["Noted.\n", "Noted.\n"]);
});

test("a reply keeps a command's output out of its text", async (t) => {
  const { onCommandOutput, heard } = listener();
  const reply = await (await start(t)).conversation("c", { checks, onCommandOutput }).send("Write");
  assert.equal((await toArray(reply)).join(""), "Done.");
  assert.equal(heard(), "Noted.\n");
});

test("what an output callback throws rejects the read, and is not retried", async (t) => {
  const error = new TenterError("UNAVAILABLE", "another server is away");
  const thread = await (await start(t)).spawn("Write", { checks, onCommandOutput: () => Promise.reject(error) });
  await assert.rejects(thread.result(), error);
  assert.ok((await thread.result()).ok);
});
