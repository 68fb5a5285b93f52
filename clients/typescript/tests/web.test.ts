// What the client for the web makes of proxies and networks. `./test` also runs other files over it.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { test, type TestContext } from "node:test";
import { inspect } from "node:util";

import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";

import { randomUuid } from "../src/uuid.js";
import { Client, type ClientOptions, proto } from "../src/web.js";
import { unwrap, wrap } from "../src/web/envelopes.js";
import { assertWholeLog, eventsOf, toArray, until } from "./support/helpers.js";

type Reply = (response: ServerResponse) => void;

const STREAM = { "content-type": "application/connect+proto" };

/** Stands for a proxy: it gives the replies in turn, the last for ever, and notes each request. */
async function gateway(t: TestContext, replies: Reply[], options: ClientOptions = {}, path = "") {
  const requests: { head: IncomingMessage; body: Buffer }[] = [];
  const listener = createServer((head, response) => {
    void buffer(head).then((body) => (replies[requests.push({ head, body }) - 1] ?? replies.at(-1))?.(response));
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  const server = `http://127.0.0.1:${(listener.address() as AddressInfo).port}${path}`;
  const client = new Client({ server, ...options });
  t.after(() => {
    client.close();
    listener.close().closeAllConnections();
  });
  const cursors = () => requests.map(({ body }) => fromBinary(proto.WatchRequestSchema, body.subarray(5)).afterSeq);
  return { client, requests, cursors };
}

function event(seq: number, kind: "started" | "ended" = "started"): Uint8Array {
  return update({
    kind: { case: "event", value: { seq: BigInt(seq), threadId: "run", kind: { case: kind, value: {} } } },
  });
}

function update(fields: MessageInitShape<typeof proto.UpdateSchema>): Uint8Array {
  return wrap(toBinary(proto.UpdateSchema, create(proto.UpdateSchema, fields)));
}

function end(json: string): Uint8Array {
  return wrap(Buffer.from(json)).fill(2, 0, 1);
}

function stream(...parts: Uint8Array[]): Reply {
  return (response) => response.writeHead(200, STREAM).end(Buffer.concat(parts));
}

function page(status: number, text = "<html>", headers = {}): Reply {
  return (response) => response.writeHead(status, { "content-type": "text/html", ...headers }).end(text);
}

test("a watch resumes after each way that a proxy loses the server", async (t) => {
  const { client, cursors } = await gateway(t, [
    stream(event(1)),
    page(502),
    page(503, '{"code": "not_found", "message": "no such upstream"}'),
    page(504),
    stream(event(2), event(3).subarray(0, 8)),
    (response) => response.destroy(),
    stream(event(3), end('{"error": {"code": "unavailable"}}')),
    stream(event(4), end("{}")),
    stream(event(5, "ended"), end("{}")),
  ]);
  assertWholeLog(await eventsOf(client.watch("run")));
  assert.deepEqual(cursors(), [0n, 1n, 1n, 1n, 1n, 2n, 2n, 3n, 4n]);
});

test("a stream with no end is not taken for a whole answer", async (t) => {
  const piece = (text: string) =>
    wrap(toBinary(proto.GetChangeResponseSchema, create(proto.GetChangeResponseSchema, { patch: Buffer.from(text) })));
  const { client } = await gateway(t, [stream(piece("a")), stream(piece("a"), piece("b"), end("{}"))]);
  assert.equal(new TextDecoder().decode(await client.getChange("run")), "ab");
});

test("silence, before the headers or after, is a broken connection", async (t) => {
  const replies: Reply[] = [
    () => undefined,
    (response) => response.writeHead(200, STREAM).write(event(1)),
    stream(event(1), event(2, "ended")),
  ];
  const { client } = await gateway(t, replies, { silenceMs: 200 });
  assertWholeLog(await eventsOf(client.watch("run")));

  const silent = await gateway(t, [() => undefined], { silenceMs: 1, patienceMs: 0 });
  await assert.rejects(silent.client.getCaller(), { code: "UNAVAILABLE", message: /silent/ });
});

test("an accept may be silent for longer, since it waits for checks", async (t) => {
  let waiting: ServerResponse | undefined;
  const replies: Reply[] = [(response) => (waiting = response), () => undefined];
  const { client } = await gateway(t, replies, { silenceMs: 1, patienceMs: 0 });
  const accepting = client.accept("run", "tree");
  await until(() => waiting !== undefined);
  await assert.rejects(client.getCaller(), /silent/);

  const answer = create(proto.AcceptResponseSchema, { change: { tree: "tree" } });
  waiting?.writeHead(200, { "content-type": "application/proto" }).end(toBinary(proto.AcceptResponseSchema, answer));
  assert.equal((await accepting).tree, "tree");
});

test("an answer that is not Tenter's is not retried, followed or quoted", async (t) => {
  for (const [reply, code] of [
    [page(200, "Bearer secret"), "UNIMPLEMENTED"],
    [page(404, "Bearer secret"), "UNIMPLEMENTED"],
    [page(307, "", { location: "/login" }), "UNIMPLEMENTED"],
    [page(401), "UNAUTHENTICATED"],
    [page(403), "PERMISSION_DENIED"],
    [page(413), "RESOURCE_EXHAUSTED"],
    [page(404, '{"code": "not_found", "details": 5}'), "NOT_FOUND"],
  ] as const) {
    const { client, requests } = await gateway(t, [reply], { token: "secret" });
    const refused = client.getCaller();
    await assert.rejects(refused, { code, reason: undefined });
    assert.equal(requests.length, 1);
    const shown = [client, await refused.catch((error: unknown) => error)];
    assert.doesNotMatch(inspect(shown, { depth: null, showHidden: true }), /secret/);
  }
});

test("a request goes below the address's path, with the token", async (t) => {
  const { client, requests } = await gateway(t, [stream(event(1, "ended"))], { token: "abc" }, "/tenter/");
  await eventsOf(client.watch("run"));
  const { url, headers } = requests[0]?.head ?? assert.fail();
  assert.deepEqual([url, headers.authorization], ["/tenter/tenter.v1.AgentService/Watch", "Bearer abc"]);
});

test("envelopes are whole wherever the chunks are cut", async () => {
  const messages = ["first", "", "a".repeat(300)].map((text) => Buffer.from(text));
  const body = Buffer.concat(messages.map(wrap));
  for (let size = 1; size <= body.length; size++) {
    const chunks = [];
    for (let at = 0; at < body.length; at += size) chunks.push(body.subarray(at, at + size));
    const envelopes = await toArray(unwrap(Readable.from(chunks)));
    assert.deepEqual(
      envelopes.map(({ data }) => data),
      messages,
    );
  }
});

test("a request's id is a UUID", () => {
  assert.match(randomUuid(), /^[\da-f]{8}-[\da-f]{4}-4[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/);
});

test("bad settings are refused at once, without quoting a secret", () => {
  const server = "https://tenter.test";
  for (const [options, complaint] of [
    [{}, /must be set/],
    [{ server: "tenter.test:50051" }, /must be http/],
    [{ server: "https://me:secret@tenter.test" }, /must be http/],
    [{ server: `${server}/?key=secret` }, /must be http/],
    [{ server, token: "sec\nsecret" }, /printable/],
    [{ server, ca: "ca.pem" }, /`ca` cannot be set/],
    [{ server, silenceMs: 0 }, /silenceMs/],
  ] as const) {
    const isFitting = (error: Error) => complaint.test(error.message) && !inspect(error).includes("secret");
    assert.throws(() => new Client(options as ClientOptions), isFitting);
  }
});
