import assert from "node:assert/strict";
import { test } from "node:test";

import { type Conversation, type ListMessagesOptions, Media, Outcome, RunState, WhenBusy } from "../src/index.js";
import { lastPrompt, startDesk, textOf } from "./support/desk.js";
import { firstOf, toArray } from "./support/helpers.js";
import { PNG } from "./support/pictures.js";

const HELLO = "Grüße from the helper.";

async function texts(chat: Conversation, options?: ListMessagesOptions): Promise<string[]> {
  return (await toArray(chat.messages(options))).map(({ text }) => text);
}

test("a message goes on from the last, and the conversation can be listed and deleted", async (t) => {
  const { client } = await startDesk(t);
  const chat = client.conversation("c1");
  const first = await chat.send("Look at this", { inputs: { photo: new Media(PNG, "dot.png") } });
  assert.equal(await textOf(first), HELLO);
  assert.equal(await textOf(first), "");
  assert.equal((await first.result()).output, HELLO);
  const second = await (await chat.send("And now?")).result();
  await client.run("Apart", { conversationId: "c2" });

  assert.match(await lastPrompt(client, second.runId), /Look at this.*image_url.*Grüße.*And now\?/);
  assert.deepEqual(await texts(chat, { pageSize: 1 }), ["Look at this", HELLO, "And now?", HELLO]);
  assert.deepEqual(await texts(chat, { newestFirst: true }), [HELLO, "And now?", HELLO, "Look at this"]);
  assert.equal((await client.getConversation("c1")).lastRunId, second.runId);
  const ids = async () => (await toArray(client.listConversations({ pageSize: 1 }))).map((c) => c.conversationId);
  assert.deepEqual(await ids(), ["c2", "c1"]);
  const runs = await toArray(client.listRuns({ conversationId: "c1" }));
  assert.deepEqual(
    runs.map(({ runId }) => runId),
    [second.runId, first.runId],
  );

  await assert.rejects(client.deleteRun(first.runId), { reason: "RUN_IS_CONTINUED" });
  await chat.delete();
  assert.deepEqual(await ids(), ["c2"]);
  await assert.rejects(texts(chat), { reason: "CONVERSATION_NOT_FOUND" });
  await assert.rejects(chat.delete(), { reason: "CONVERSATION_NOT_FOUND" });
  assert.throws(() => client.conversation(""), TypeError);
});

test("afterRunId edits a message away", async (t) => {
  const { client } = await startDesk(t);
  const chat = client.conversation("c1");
  const first = await (await chat.send("First")).result();
  await (await chat.send("A typo")).result();
  const edited = await (await chat.send("Mended", { afterRunId: first.runId })).result();

  assert.deepEqual(await texts(chat), ["First", HELLO, "Mended", HELLO]);
  assert.doesNotMatch(await lastPrompt(client, edited.runId), /A typo/);
  await assert.rejects(chat.send("Lost", { afterRunId: "0".repeat(32) }), { reason: "RUN_NOT_FOUND" });
});

test("a message can replace the first and discard the change", async (t) => {
  const { client } = await startDesk(t);
  const chat = client.conversation("c1");
  await (await chat.send("A typo")).result();
  const edited = await (await chat.send("Mended", { fromStart: true, discardChange: true })).result();

  assert.deepEqual(await texts(chat), ["Mended", HELLO]);
  assert.equal((await firstOf(client.watch(edited.runId), "spawned")).kind.value.discardChange, true);
});

test("a busy conversation queues, rejects or is interrupted", async (t) => {
  const { client } = await startDesk(t);
  const chat = client.conversation("c1");
  const stalled = await chat.send("Stall");
  await firstOf(client.watch(stalled.runId), "llmCall");

  await assert.rejects(chat.send("Now", { whenBusy: WhenBusy.REJECT }), { reason: "CONVERSATION_BUSY" });
  const queued = await chat.send("Later");
  assert.equal((await client.getRun(queued.runId)).run.state, RunState.QUEUED);
  await stalled.cancel();
  assert.deepEqual([await textOf(stalled), await textOf(queued)], ["", HELLO]);

  const interrupted = await chat.send("Stall");
  await firstOf(client.watch(interrupted.runId), "llmCall");
  assert.equal(await textOf(await chat.send("Stop", { whenBusy: WhenBusy.INTERRUPT })), HELLO);
  assert.equal((await interrupted.result()).outcome, Outcome.CANCELLED);
});

test("a message's options are laid over the defaults", async (t) => {
  const { client } = await startDesk(t);
  const variables = { customer: "Ada", plan: "gold" };
  const chat = client.conversation("c1", { profile: "greeter", model: "small", variables, labels: { team: "a" } });
  const options = { profile: undefined, variables: { plan: "tin" }, labels: { turn: "1" } };
  const { runId } = await (await chat.send("Hi", options)).result();

  assert.match(await lastPrompt(client, runId), /small-model.*Greet Ada, who is on the tin plan/);
  assert.deepEqual((await client.getRun(runId)).run.labels, { team: "a", turn: "1" });
  assert.match(await lastPrompt(client, (await (await chat.send("Hi")).result()).runId), /on the gold plan/);
  await assert.rejects(client.conversation("c2", { profile: "greeter" }).send("Hi"), { code: "INVALID_ARGUMENT" });
});
