import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { type Call, type Client, type Data, Frame, type JsonValue, Media, type proto } from "../src/index.js";
import { TableFile, type Value, Worker } from "../src/index.js";
import { eventsOf, gate, ofKind } from "./support/helpers.js";
import { PDF, PNG } from "./support/pictures.js";
import { MEDIA, Server, tempDir } from "./support/server.js";

const DOT = new Media(PNG, "dot.png", "image/png");

/** A client of a server whose worker is attached, and has `job` as its function. */
async function start(t: TestContext, job: (call: Call) => unknown = () => null): Promise<Client> {
  const server = await Server.start(t, MEDIA);
  const attached = gate();
  const write = (line: string) => (line.startsWith("attached") ? attached.open() : undefined);
  const worker = new Worker("pool", { server: server.url, logger: { info: write, warn: write } })
    .function("job", {}, job)
    .tool("draw", { description: "Draws a dot." }, () => new Media(PNG, "dot.png"));
  const stop = new AbortController();
  t.after(() => stop.abort());
  await Promise.race([attached.opened, worker.run({ signal: stop.signal })]);
  return server.client();
}

/** The files in the last request to a model. */
async function shown(client: Client, events: proto.Event[]): Promise<Value[]> {
  const call = ofKind(events, "llmCall").at(-1);
  assert.ok(call);
  const { messages } = await client.getPrompt(call.runId, call.seq);
  const keys = messages
    .flatMap(({ content }) => (Array.isArray(content) ? content : []))
    .flatMap((part) => (part.type === "text" ? [] : part.type === "file" ? part.file.file_data : part.image_url.url));
  return Promise.all(keys.map((key) => client.getValue(call.runId, key)));
}

test("an image from a file and a PDF from bytes reach the model", async (t) => {
  const client = await start(t);
  const path = join(tempDir(), "dot.png");
  writeFileSync(path, PNG);
  const inputs = { dot: await Media.read(path), report: new Media(PDF, "report.pdf") };
  const events = await eventsOf(await client.spawn("Look", { inputs }));
  assert.deepEqual(await shown(client, events), [DOT, new Media(PDF, "report.pdf", "application/pdf")]);
});

test("a function gets a large file, which reads back byte for byte", async (t) => {
  const seen: string[] = [];
  const client = await start(t, ({ inputs: { file } }) => {
    if (file instanceof Media) seen.push(file.mediaType, file.name);
    return file;
  });
  const data = Buffer.concat([PNG, randomBytes(5 << 20)]);
  const { output } = await client.run("Echo", { profile: "job", inputs: { file: new Media(data, "big") } });
  assert.deepEqual(seen, ["image/png", "big"]);
  assert.ok(output instanceof Media && data.equals(output.data));
  assert.deepEqual([output.mediaType, output.name], seen);
});

test("a tool's image is in its result, and the model is shown it", async (t) => {
  const client = await start(t);
  const events = await eventsOf(await client.spawn("Draw", { profile: "painter" }));
  const references = ofKind(events, "toolResult").flatMap(({ kind }) => kind.value.media);
  assert.deepEqual(await Promise.all(references.map(({ runId, key }) => client.getValue(runId, key))), [DOT]);
  assert.deepEqual(await shown(client, events), [DOT]);
});

test("what is not one image or PDF is refused, from a client and from a worker", async (t) => {
  const words = new Media(Buffer.from("words"), "photo.png");
  const client = await start(t, () => words);
  const refusal = { name: "TenterError", code: "INVALID_ARGUMENT", message: /photo.*not a PNG, JPEG/ };
  await assert.rejects(client.run("Look", { inputs: { photo: words } }), refusal);
  await assert.rejects(client.run("Look", { inputs: { photos: [DOT] } }), /bytes cannot be sent as JSON/);
  assert.match((await client.run("Forge", { profile: "job" })).error?.message ?? "", /not a PNG, JPEG/);
  assert.throws(() => new Media("dot.png" as never), /Media\.read/);
});

test("code that takes whatever is no table for JSON compiles", () => {
  const ofValue = (value: Value): JsonValue => (value instanceof TableFile ? null : value);
  const ofData = (data: Data): JsonValue => (data instanceof Frame ? null : data);
  assert.deepEqual([ofValue(1), ofData(2)], [1, 2]);
});
