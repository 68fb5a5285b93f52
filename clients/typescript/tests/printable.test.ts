import assert from "node:assert/strict";
import { test } from "node:test";

import { timestampDate } from "@bufbuild/protobuf/wkt";
import { z } from "zod";

import { type Call, Failure, Media, OutputError, type proto, type Result, TableFile } from "../src/index.js";
import { parseJson, stringifyJson } from "../src/json.js";
import { parseOutput } from "../src/output.js";
import { eventsOf, firstOf, toArray } from "./support/helpers.js";
import { PNG } from "./support/pictures.js";
import { FILES, SCENARIO, Server, SUPPORT, tempDir, WORKERS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

const LARGE = 2n ** 60n + 1n;

function printed(value: unknown): Record<string, unknown> {
  return JSON.parse(JSON.stringify(value)) as Record<string, unknown>;
}

/** Every object in it prints on its own, and is still equal to a copy that has only its data. */
function assertPrintable(value: unknown): void {
  if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return;
  assert.doesNotThrow(() => JSON.stringify(value));
  assert.deepEqual(value, Array.isArray(value) ? [...(value as unknown[])] : { ...value });
  assert.ok(!Object.keys(value).includes("toJSON"));
  Object.values(value).forEach(assertPrintable);
}

test("updates, results and lists print as JSON, whole and in parts", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const thread = await client.spawn("Count to three", { deltas: true, conversationId: "c1" });
  const updates = await toArray(thread);
  const [result, view] = [await thread.result(), await client.getRun(thread.id)];
  const lists = [client.listRuns(), client.listConversations(), client.listMessages("c1")];
  assertPrintable([updates, result, view, await Promise.all(lists.map(toArray<unknown>))]);
  assert.ok(updates.some(({ type }) => type === "delta"));

  const [event] = await eventsOf(client.watch(thread.id));
  assert.ok(event?.time);
  assert.equal(event.seq, 1n);
  assert.equal(printed(event).seq, "1");
  assert.ok(Math.abs(Date.parse(printed(event).time as string) - timestampDate(event.time).getTime()) <= 1);
  assert.equal(printed(result.usage).outputTokens, String(result.usage?.outputTokens));
  assert.equal(printed(view).lastSeq, String(view.lastSeq));
  assert.deepEqual(structuredClone(event), event);
});

test("pending calls and commands' output print as JSON", async (t) => {
  const client = (await Server.start(t, FILES, ["--workspace", tempDir(), "--no-sandbox"])).client();
  const pieces: proto.CommandOutput[] = [];
  const onCommandOutput = (piece: proto.CommandOutput) => pieces.push(piece);
  const thread = await client.spawn("Write", { checks: ["cat note.txt"], policy: { ask: ["write_file"] } });
  const { kind } = await firstOf(thread, "approvalRequested");
  const pending = await toArray(client.listPending());
  assert.equal(pending.length, 1);
  for await (const update of client.watch(thread.id, { onCommandOutput })) {
    if (update.type === "event" && update.event.kind.case === "approvalRequested") {
      assertPrintable(await client.approve(kind.value.approvalId));
    }
  }
  assertPrintable([pending, pieces, await thread.result()]);
  assert.equal(pieces.map((piece) => atob(printed(piece).data as string)).join(""), "Noted.\n");
});

test("large integers print as strings, and are still sent as numbers", async (t) => {
  const server = await Server.start(t, WORKERS);
  const calls: Call[] = [];
  startWorker(t, { server: server.url }, (call) => (calls.push(call), call.inputs[call.goal]));
  const client = server.client();
  const inputs = { bare: LARGE, nested: { id: LARGE, ids: [1, LARGE] } };
  const expected = { bare: `${LARGE}`, nested: { id: `${LARGE}`, ids: [1, `${LARGE}`] } };

  for (const key of ["bare", "nested"] as const) {
    const result = await client.run(key, { inputs });
    assert.deepEqual(result.output, inputs[key]);
    assert.deepEqual(printed(result).output, expected[key]);
    assertPrintable(result);
  }
  assert.deepEqual(printed(calls[0]).inputs, expected);
});

test("what an output type makes prints as JSON", async (t) => {
  const client = (await Server.start(t, SUPPORT)).client();
  const output = z.object({ serious: z.boolean().transform((serious) => ({ level: BigInt(serious) })) });
  const result = await client.run("Rate", { profile: "judge", output });
  assertPrintable(result);
  assert.deepEqual(printed(result).output, { serious: { level: "1" } });
});

test("an output type that lists hidden keys too, as a record of Zod 4.2 does, sees only data", async () => {
  const validate = (value: unknown) => ({ value: Reflect.ownKeys(value as object) });
  const result = { ok: true, output: parseJson(`{"id":${LARGE}}`) } as Result;
  assert.deepEqual((await parseOutput({ "~standard": { validate } }, result)).output, ["id"]);
});

test("a key named toJSON stays data", () => {
  const text = `{"id":${LARGE},"toJSON":1}`;
  assert.equal(stringifyJson(parseJson(text)), text);
});

test("files print their bytes in base64, and are still refused inside JSON", () => {
  const [table, media] = [new TableFile("csv", Buffer.from("a\n1\n")), new Media(PNG, "a.png")];
  assert.deepEqual(printed(table), { format: "csv", data: btoa("a\n1\n") });
  assert.deepEqual(printed(media), { data: Buffer.from(PNG).toString("base64"), name: "a.png", mediaType: "" });
  for (const file of [table, media]) assert.throws(() => stringifyJson({ file }), /bytes cannot be sent/);
});

test("errors print with their messages", async (t) => {
  const client = (await Server.start(t, SCENARIO)).client();
  const refusal = printed(await client.run("Go", { profile: "nobody" }).catch((error: unknown) => error));
  assert.deepEqual([refusal.name, refusal.reason], ["TenterError", "PROFILE_NOT_FOUND"]);
  assert.match(refusal.message as string, /nobody/);

  const { issues = [] } = z.bigint().max(1n).safeParse(LARGE).error ?? {};
  assert.match(printed(new OutputError(issues, await client.run("Go"))).message as string, /does not fit/);
  assert.equal(printed(new Failure("data", "no_rows", "the table is empty")).message, "the table is empty");
});
