import assert from "node:assert/strict";
import { once } from "node:events";
import { constants, createServer, type ServerHttp2Stream } from "node:http2";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";

import { create, fromBinary, toBinary } from "@bufbuild/protobuf";

import { Client, proto } from "../src/index.js";
import { eventsOf, firstOf, ofKind, toArray, until } from "./support/helpers.js";
import { Proxy } from "./support/proxy.js";
import { SCENARIO, Server } from "./support/server.js";

test("a spawn, a steer and a delete whose answers are lost each happen once", async (t) => {
  const server = await Server.start(t, SCENARIO);
  const proxy = await Proxy.start(t, server.port);
  const [direct, client] = [server.client(), server.client({ server: proxy.url })];
  const countRuns = async () => (await toArray(direct.listRuns())).length;
  async function losingAnswer<T>(call: () => Promise<T>, hasArrived: () => Promise<unknown>): Promise<T> {
    await client.listProfiles();
    proxy.isDeaf = true;
    const answer = call();
    await hasArrived();
    proxy.cut();
    return answer;
  }

  const thread = await losingAnswer(
    () => client.spawn("Wait", { profile: "stalled" }),
    () => until(async () => (await countRuns()) > 0),
  );
  assert.equal(await countRuns(), 1);

  await firstOf(thread, "llmCall");
  const steer = () => thread.steer("Go on.", { interrupt: true });
  assert.equal(await losingAnswer(steer, () => direct.watch(thread.id).result()), true);
  assert.equal(ofKind(await eventsOf(thread), "steered").length, 1);

  await losingAnswer(
    () => client.deleteRun(thread.id),
    () => until(async () => (await countRuns()) === 0),
  );
});

type Reply = (stream: ServerHttp2Stream) => void;

function withStatus(code: number, ...bodies: Uint8Array[]): Reply {
  return (stream) => {
    stream.respond({ ":status": 200, "content-type": "application/grpc" }, { waitForTrailers: true });
    stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": code }));
    stream.end(Buffer.concat(bodies.flatMap((body) => [Buffer.from([0, 0, 0, 0, body.length]), body])));
  };
}

/** Stands for an HTTP/2 proxy: it gives the replies in turn, the last for ever, and notes each Steer's id. */
async function gateway(t: TestContext, replies: Reply[], patienceMs?: number) {
  const ids: string[] = [];
  const listener = createServer().on("stream", (stream, headers) => {
    const chunks: Buffer[] = [];
    stream.on("error", () => undefined).on("data", (chunk: Buffer) => chunks.push(chunk));
    stream.on("end", () => {
      const request = Buffer.concat(chunks).subarray(5);
      ids.push(headers[":path"]?.endsWith("/Steer") ? fromBinary(proto.SteerRequestSchema, request).requestId : "");
      (replies[ids.length - 1] ?? replies.at(-1))?.(stream);
    });
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const client = new Client({ server: `http://127.0.0.1:${(listener.address() as AddressInfo).port}`, patienceMs });
  t.after(() => {
    client.close();
    listener.close();
  });
  return { client, ids };
}

test("each way that a proxy reports a lost server is retried with the same id", async (t) => {
  const settled = create(proto.UpdateSchema, {
    kind: { case: "event", value: { kind: { case: "steerSettled", value: { delivered: true } } } },
  });
  const replies: Reply[] = [
    (stream) => stream.respond({ ":status": 502 }, { endStream: true }),
    (stream) => stream.close(constants.NGHTTP2_INTERNAL_ERROR),
    (stream) => stream.close(constants.NGHTTP2_CANCEL),
    withStatus(2),
    withStatus(0),
    withStatus(0, toBinary(proto.UpdateSchema, settled)),
  ];
  const { client, ids } = await gateway(t, replies);
  assert.equal(await client.steer("thread", "Hello"), true);
  assert.deepEqual(
    ids,
    replies.map(() => ids[0]),
  );
  assert.ok(ids[0]);
});

test("a prompt that breaks off is read again from its start", async (t) => {
  const piece = (json: string) =>
    toBinary(proto.GetPromptResponseSchema, create(proto.GetPromptResponseSchema, { json }));
  const [head, tail] = [piece('{"model":"m",'), piece('"messages":[]}')];
  const { client } = await gateway(t, [withStatus(14, head), withStatus(0, head, tail)]);
  assert.deepEqual(await client.getPrompt("run", 3n), { model: "m", messages: [] });
});

test("a watch waits through the heartbeats of a parked run", async (t) => {
  const parked = create(proto.UpdateSchema, { kind: { case: "heartbeat", value: { parkedReason: "No replay." } } });
  const ended = create(proto.UpdateSchema, {
    kind: { case: "event", value: { seq: 1n, threadId: "run", kind: { case: "ended", value: {} } } },
  });
  const bodies = [parked, ended].map((update) => toBinary(proto.UpdateSchema, update));
  const { client } = await gateway(t, [withStatus(0, ...bodies)], 0);
  assert.deepEqual(await eventsOf(client.watch("run")), [ended.kind.value]);
});

test("patience runs out, and other errors are not retried", async (t) => {
  const away = await gateway(t, [withStatus(14)], 200);
  await assert.rejects(away.client.steer("thread", "Hello"), { code: "UNAVAILABLE", reason: undefined });

  const forbidding = await gateway(t, [withStatus(7)]);
  await assert.rejects(forbidding.client.steer("thread", "Hello"), { code: "PERMISSION_DENIED" });
  assert.equal(forbidding.ids.length, 1);
});

test("a signal stops the retrying", async (t) => {
  const { client, ids } = await gateway(t, [withStatus(14)], Infinity);
  const stop = new AbortController();
  const steering = client.steer("thread", "Hello", { signal: stop.signal });
  await until(() => ids.length > 1);
  stop.abort(new Error("mine"));
  await assert.rejects(steering, { message: "mine" });
});
