import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import type { Thread } from "../src/index.js";
import { startDesk, textOf } from "./support/desk.js";
import { until } from "./support/helpers.js";
import { startModel } from "./support/model.js";
import { Proxy } from "./support/proxy.js";
import { LIVE, Server } from "./support/server.js";

test("the text is the root's and that of the child that took over, and no other child's", async (t) => {
  const chat = (await startDesk(t)).client.conversation("c1", { profile: "triage" });
  const whole = "Let me look.\n\nBilling will help.\n\nBilling here.";
  assert.equal(await textOf(await chat.send("Help", { requestId: "first" })), whole);
  // A replay has no deltas.
  assert.equal(await textOf(await chat.send("Help", { requestId: "first" })), whole);

  const next = await chat.send("More");
  assert.equal(await textOf(next), "Billing here.");
  assert.equal((await next.result()).usage?.llmCalls, 1);
});

test("a root with no tool loop gives its output at the end", async (t) => {
  const chat = (await startDesk(t)).client.conversation("c1", { profile: "shouter" });
  assert.equal(await textOf(await chat.send("hello")), "HELLO");
  const long = "long ".repeat(20_000) + "end";
  assert.equal(await textOf(await chat.send(long)), long.toUpperCase());
});

test("reasoning in tags is not for the user", async (t) => {
  assert.equal(await textOf(await (await startDesk(t)).client.conversation("c1").send("Ponder")), "Yes. ");
});

test("a run that fails ends the text, and is a result", async (t) => {
  const reply = await (await startDesk(t)).client.conversation("c1").send("Break");
  assert.ok("Half an ".startsWith(await textOf(reply)));
  assert.match((await reply.result()).error?.message ?? "", /Refused\./);
});

/** A reply whose model has said `opening`, which the reader has had. */
async function begin(t: TestContext, opening: string) {
  const model = await startModel(t);
  const server = await Server.start(t, LIVE, ["--llm-url", model.url]);
  const proxy = await Proxy.start(t, server.port);
  const reply = await server.client({ server: proxy.url }).conversation("c1").send("Go");
  let text = "";
  const whole = (async () => {
    for await (const piece of reply) text += piece;
    return text;
  })();
  const call = await model.nextCall();
  call.say(opening);
  const hasRead = (wanted: string) => until(() => text === wanted);
  await hasRead(opening);
  return { model, server, proxy, call, hasRead, whole };
}

test("text that a lost connection dropped comes once, with the text so far", async (t) => {
  const { proxy, call, hasRead, whole } = await begin(t, "Één. ");
  call.say("Twéé. ");
  await hasRead("Één. Twéé. ");
  proxy.isDeaf = true;
  call.say("Lost. ");
  await until(() => proxy.dropped.includes("Lost. "));
  proxy.cut();
  await hasRead("Één. Twéé. Lost. ");
  // So long that its event holds only a reference.
  const rest = "After the gap. ".repeat(20_000) + "End.";
  call.say(rest);
  call.finish();

  assert.equal(await whole, `Één. Twéé. Lost. ${rest}`);
});

test("a thread's deltas begin with the text so far, and repeat none of it after a reconnect", async (t) => {
  const model = await startModel(t);
  const client = (await Server.start(t, LIVE, ["--llm-url", model.url])).client();
  // Leaving the loop hangs up, so each call is a new connection.
  async function nextDelta(thread: Thread) {
    for await (const update of thread) if (update.type === "delta") return [update.delta.offset, update.delta.text];
  }
  const first = await client.spawn("Go", { deltas: true });
  const call = await model.nextCall();
  call.say("Één. ");
  assert.deepEqual(await nextDelta(first), [0n, "Één. "]);

  const late = client.watch(first.id, { deltas: true });
  assert.deepEqual(await nextDelta(late), [0n, "Één. "]);
  call.say("Twéé.");
  assert.deepEqual(await nextDelta(first), [7n, "Twéé."]);
  assert.deepEqual(await nextDelta(late), [7n, "Twéé."]);
});

test("a second attempt that says the same goes on where the first stopped", async (t) => {
  const { model, call, hasRead, whole } = await begin(t, "One. Tw");
  call.drop();
  const again = await model.nextCall();
  again.say("One. ");
  again.say("Two. ");
  await hasRead("One. Two. ");
  again.say("Three.");
  again.finish();

  assert.equal(await whole, "One. Two. Three.");
});

test("a second attempt that says something else goes on from the sentence that differs", async (t) => {
  const { model, call, whole } = await begin(t, "Hello. It is red");
  call.drop();
  const again = await model.nextCall();
  again.say("Hello. It is blue.");
  again.finish();

  assert.equal(await whole, "Hello. It is red\n\nIt is blue.");
});

test("a call that a restart cut off is not heard twice", async (t) => {
  const { model, server, whole } = await begin(t, "One. Tw");
  await server.crash();
  const again = await model.nextCall();
  again.say("One. Two.");
  again.finish();

  assert.equal(await whole, "One. Two.");
});

test("a loop that is left early is taken up by the next", async (t) => {
  const reply = await (await startDesk(t)).client.conversation("c1").send("Hi");
  let first = "";
  for await (first of reply) break;
  assert.equal(first + (await textOf(reply)), "Grüße from the helper.");
});
