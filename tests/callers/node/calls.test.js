// What holds for each client on both transports.
import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { overHttp, overStdio, runOf, SDKS } from "./support/clients.js";
import { LISTEN, newTrace, serve, Tenter, unique, until } from "./support/tenter.js";

const SENTENCE = "Le café coûte 3 € ☕ today.";
const VERDICT = { summary: "Checkout was slow.", serious: true };
const HELLO = { goal: "Hello" };

const server = await serve();

/** Gives these replies to questions, in turn. */
function user(...replies) {
  const questions = [];
  return { questions, ask: (question) => replies[questions.push(question) - 1] };
}

const accept = (answer) => ({ action: "accept", content: { answer } });

for (const sdk of SDKS) {
  describe(`${sdk.name}, over HTTP`, () => {
    promises(sdk, async (t, ask) => ({ tenter: server, ...(await overHttp(t, sdk, server, { ask })) }));
  });
  describe(`${sdk.name}, over stdio`, () => {
    promises(sdk, async (t, ask) => {
      const tenter = new Tenter();
      const connection = await overStdio(t, sdk, tenter, { ask, flags: LISTEN });
      // With no handshake, the client does not wait for the process.
      await until(() => tenter.url);
      return { tenter, ...connection };
    });
  });
}

function promises(sdk, connect) {
  test("each agent is a tool", async (t) => {
    const { client } = await connect(t);
    const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
    for (const name of ["broken", "clerk", "guarded", "judge", "lead", "sleeper"]) assert.ok(tools[name], name);
    assert.equal(tools.writer.description, "Answers in a sentence.");
    assert.deepEqual(tools.writer.inputSchema.required, ["goal"]);
    assert.equal(tools.writer.outputSchema, undefined);
    assert.deepEqual(tools.judge.outputSchema.required, ["summary", "serious"]);
  });

  test("progress rises and tells of the work of children", async (t) => {
    const { tenter, call, errors } = await connect(t);
    const goal = `Rate it. ${unique()}`;
    const notes = [];
    const result = call("guarded", { goal }, { onprogress: (note) => notes.push(note) });
    const runId = await tenter.runWith(goal);
    for (let count = 0; count < 2; count++) {
      const approvalId = await until(async () => (await tenter.approvals(runId))[0]);
      await until(() => notes.some((note) => note.message.includes(approvalId)));
      await tenter.call("Approve", { approvalId, decision: "DECISION_ALLOW" });
    }
    assert.equal((await result).isError, false);
    assert.ok(notes.some((note) => note.message === "guarded/judge has ended: ok"));
    notes.slice(1).forEach((note, before) => assert.ok(note.progress > notes[before].progress));
    assert.deepEqual(errors, []);
  });

  test("an output with a schema is structured content and text", async (t) => {
    const { client, call } = await connect(t);
    // The client checks a result only against a schema that it has listed.
    await client.listTools();
    const result = await call("judge", HELLO);
    assert.deepEqual(result.structuredContent, VERDICT);
    assert.deepEqual(JSON.parse(result.content[0].text), VERDICT);
  });

  test("a failed run is an error for the model to read, and an unknown tool one of the protocol", async (t) => {
    const { call } = await connect(t);
    const result = await call("broken", HELLO);
    assert.equal(result.isError, true);
    assert.match(result.content[0].text, /The model refuses/);
    await assert.rejects(call("nobody", HELLO), { code: -32602 });
  });

  test("each question is an elicitation whose answer the model sees", async (t) => {
    const { ask, questions } = user(accept("A-1002"), accept("By cheque"));
    const { tenter, call, errors } = await connect(t, ask);
    const result = await call("clerk", { goal: "Ask twice." });
    assert.deepEqual(
      questions.map((question) => question.message),
      ["Which order?", "Refund how?\n- Card\n- Voucher"],
    );
    assert.equal(result.content[0].text, "The refund is made.");
    assert.match(await tenter.prompt(runOf(result)), /A-1002.*By cheque/s);
    assert.deepEqual(errors, []);
  });

  test("the model is told when the user declines or dismisses a question", async (t) => {
    const { tenter, call } = await connect(t, user({ action: "decline" }, { action: "cancel" }).ask);
    for (const told of [/The user declined/, /The user dismissed/]) {
      assert.match(await tenter.prompt(runOf(await call("clerk", HELLO))), told);
    }
  });

  test("the model is not offered questions if the client cannot ask", async (t) => {
    const { tenter, call } = await connect(t);
    assert.doesNotMatch(await tenter.prompt(runOf(await call("writer", HELLO))), /ask_user/);
    // This one asks all the same.
    assert.equal((await call("clerk", HELLO)).content[0].text, "The refund is made.");
  });

  test("the model sees the earlier calls of its conversation and no others", async (t) => {
    const { tenter, call } = await connect(t);
    const conversation_id = unique();
    await call("writer", { goal: "My name is Ada.", conversation_id });
    const second = await call("writer", { goal: "Who am I?", conversation_id });
    const stranger = await call("writer", { goal: "Who am I?" });
    assert.match(await tenter.prompt(runOf(second)), /My name is Ada/);
    assert.doesNotMatch(await tenter.prompt(runOf(stranger)), /Ada/);
  });

  test("a cancel ends the run of that call and no other, and gets no response", async (t) => {
    const { tenter, call, errors } = await connect(t);
    const calls = [];
    for (const goal of [unique(), unique()]) {
      const stop = new AbortController();
      const rejected = assert.rejects(call("sleeper", { goal }, { signal: stop.signal }));
      calls.push({ stop, rejected, runId: await tenter.runWith(goal) });
    }
    for (const { stop, rejected, runId } of calls) {
      assert.equal((await tenter.run(runId)).state, "RUN_STATE_RUNNING");
      stop.abort();
      await rejected;
      assert.equal(await tenter.outcome(runId), "OUTCOME_CANCELLED");
    }
    assert.equal((await call("writer", HELLO)).content[0].text, SENTENCE);
    assert.deepEqual(errors, []);
  });

  // In 2026-07-28 no request is open while the user is asked, so a client cannot tell Tenter that it gives up.
  if (sdk.revision !== "2026-07-28") {
    test("a cancel ends a run that waits for the user's answer", async (t) => {
      const stop = new AbortController();
      const { tenter, call } = await connect(t, () => new Promise(() => stop.abort()));
      const goal = unique();
      await assert.rejects(call("clerk", { goal }, { signal: stop.signal }));
      assert.equal(await tenter.outcome(await tenter.runWith(goal)), "OUTCOME_CANCELLED");
    });

    test("a client that fails to ask its user gets an error, and the run is cancelled", async (t) => {
      const { tenter, call } = await connect(t, () => Promise.reject(new Error("There is no window.")));
      const result = await call("clerk", HELLO);
      assert.equal(result.isError, true);
      assert.equal(await tenter.outcome(runOf(result)), "OUTCOME_CANCELLED");
    });
  }

  test("a waiting approval is reported and left to a person", async (t) => {
    const { ask, questions } = user();
    const { tenter, call } = await connect(t, ask);
    const goal = unique();
    const lines = [];
    const result = call("guarded", { goal }, { onprogress: (note) => lines.push(note.message) });
    const notice = await until(() => lines.find((line) => line.includes("must allow or deny")));
    const [approvalId] = await tenter.approvals(await tenter.runWith(goal));
    assert.ok(notice.includes(approvalId), notice);
    await tenter.call("Approve", { approvalId, decision: "DECISION_ALLOW" });
    assert.equal((await result).content[0].text, "The call is settled.");
    assert.deepEqual(questions, []);
  });

  test("the span in _meta is the parent of the run", async (t) => {
    const { tenter, call } = await connect(t);
    const { traceparent, ids } = newTrace();
    const result = await call("writer", HELLO, { _meta: { traceparent } });
    assert.deepEqual(await tenter.parentOfRootSpan(runOf(result)), ids);
  });
}
