import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import type { Approval, Decision, Question } from "../src/index.js";
import { lastPrompt, startDesk, textOf } from "./support/desk.js";
import { firstOf, gate, toArray } from "./support/helpers.js";
import { tempDir } from "./support/server.js";

const profile = "billing";

test("onQuestion makes the run interactive, and its answer reaches the model", async (t) => {
  const { client } = await startDesk(t);
  const asked: Question[] = [];
  const onQuestion = (question: Question) => (asked.push(question), "Mauve.");
  const reply = await client.conversation("c1", { onQuestion }).send("Pick a colour");

  assert.equal(await textOf(reply), "Grüße from the helper.");
  assert.deepEqual(
    asked.map(({ text, options, path, runId }) => [text, options, path, runId]),
    [["Which colour?", ["red", "blue"], "helper", reply.runId]],
  );
  assert.match(await lastPrompt(client, reply.runId), /Mauve\./);
  assert.doesNotMatch(await lastPrompt(client, (await client.run("Hi")).runId), /ask_user/);
});

test("onApproval allows, edits or denies, and the worker is told who approved", async (t) => {
  const { client, refunds } = await startDesk(t);
  const shown: unknown[] = [];
  const decide = (goal: string, decision: Decision) =>
    client.run(goal, { profile, onApproval: (call) => (shown.push([call.tool, call.arguments]), decision) });

  await decide("Refund", true);
  await decide("Refund", { allow: true, arguments: { amount: 50 }, approver: "Ada" });
  await decide("Refund", false);
  const denied = await decide("Refund", { allow: false, reason: "Too much." });
  await decide("A small refund", false);

  assert.deepEqual(shown, Array(4).fill(["refund", { amount: 500 }]));
  assert.deepEqual(refunds, [
    { amount: 500, approver: "" },
    { amount: 50, approver: "Ada" },
    { amount: 20, approver: undefined },
  ]);
  assert.match(await lastPrompt(client, denied.runId), /Too much\./);
});

test("onApproval is shown the steers that the model has not read", async (t) => {
  const { client } = await startDesk(t);
  const shown: string[][] = [];
  const onApproval = ({ unreadSteers }: Approval) => (shown.push(unreadSteers), false);
  const options = { profile, requestId: "refund" };
  using unattended = await client.spawn("Refund", options);
  await firstOf(unattended, "approvalRequested");
  const steered = client.steer(unattended.id, "Not that much.");
  await firstOf(unattended, "steered");

  await client.run("Refund", { ...options, onApproval });

  assert.deepEqual(shown, [["Not that much."]]);
  assert.ok(await steered);
});

test("onApproval is shown arguments that the event cuts", async (t) => {
  const script = join(tempDir(), "replies.yaml");
  // One is in its `tool_call`, and the other only a reference there.
  const whole = [20_000, 400_000].map((length) => ({ amount: 500, note: "n".repeat(length) }));
  const calls = whole.map((each, i) => ({
    path: profile,
    turn: i + 1,
    tool_calls: [{ name: "refund", arguments: each }],
  }));
  writeFileSync(script, JSON.stringify({ replies: [...calls, { path: profile, text: "Done." }] }));
  const { client } = await startDesk(t, ["--script", script]);

  const shown: unknown[] = [];
  await client.run("Refund", { profile, onApproval: (call) => (shown.push(call.arguments), true) });
  assert.deepEqual(shown, whole);
});

test("a callback that waits stalls nothing, and is told when someone else settles its request", async (t) => {
  const { client, refunds } = await startDesk(t);
  const [asked, told] = [gate(), gate()];
  async function onApproval({ signal }: Approval): Promise<never> {
    asked.open();
    await once(signal, "abort");
    told.open();
    throw new Error("This comes too late to matter.");
  }
  const text = textOf(await client.conversation("c1", { profile, onApproval }).send("Refund"));
  await asked.opened;
  const [pending] = await toArray(client.listPending({ conversationId: "c1" }));
  assert.equal(pending?.kind.case, "approval");
  await client.approve(pending.kind.value.approvalId, { arguments: { amount: 7 } });

  await told.opened;
  assert.equal(await text, "One moment.\n\nDone.");
  assert.deepEqual(refunds, [{ amount: 7, approver: "" }]);
});

test("an answer that loses a race is no error, and a replay asks nothing again", async (t) => {
  const { client, refunds } = await startDesk(t);
  let asked = 0;
  const callbacks = {
    onApproval: async ({ id }: Approval) => (asked++, await client.deny(id), true),
    onQuestion: async ({ id }: Question) => (asked++, await client.answer(id, "First."), "Second."),
  };
  for (let round = 0; round < 2; round++) {
    assert.ok((await client.run("Refund", { profile, requestId: "a", ...callbacks })).ok);
    assert.ok((await client.run("Pick a colour", { requestId: "b", ...callbacks })).ok);
  }
  assert.deepEqual([asked, refunds], [2, []]);
});

test("an error in a callback, or an answer that is refused, reaches the reader and leaves the request open", async (t) => {
  const { client, refunds } = await startDesk(t);
  const failure = new Error("No operator.");
  const reply = await client.conversation("c1", { onQuestion: () => Promise.reject(failure) }).send("Pick a colour");
  await assert.rejects(textOf(reply), failure);
  await assert.rejects(reply.result(), failure);

  const onApproval = () => ({ allow: true as const, arguments: { amount: "all" } });
  await assert.rejects(client.run("Refund", { profile, onApproval }), { reason: "INVALID_FIELD", field: "arguments" });
  await assert.rejects(client.run("Refund", { profile, requestId: "a", onApproval: () => "no" as never }), TypeError);
  const pending = await toArray(client.listPending({ pageSize: 1 }));
  assert.deepEqual([pending.map(({ kind }) => kind.case), refunds], [["approval", "approval", "question"], []]);

  assert.ok((await client.run("Refund", { profile, requestId: "a", onApproval: () => true })).ok);
  assert.equal(refunds.length, 1);
});

test("a question can be answered with no callback", async (t) => {
  const { client } = await startDesk(t);
  const thread = await client.spawn("Pick a colour", { interactive: true, labels: { team: "a" } });
  const { questionId } = (await firstOf(thread, "questionAsked")).kind.value;
  const countPending = async (team: string) => (await toArray(client.listPending({ labels: { team } }))).length;
  assert.deepEqual([await countPending("a"), await countPending("b")], [1, 0]);

  assert.equal((await client.answer(questionId, "Red.")).text, "Red.");
  await assert.rejects(client.answer(questionId, "Blue."), { reason: "QUESTION_SETTLED" });
  assert.ok((await thread.result()).ok);
});
