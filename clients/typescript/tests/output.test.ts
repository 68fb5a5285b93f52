import assert from "node:assert/strict";
import { test } from "node:test";

import { z } from "zod";
import * as mini from "zod/mini";

import { OutputError } from "../src/index.js";
import { lastPrompt, startDesk, textOf } from "./support/desk.js";
import { toArray } from "./support/helpers.js";

const Verdict = z.object({
  serious: z.boolean().describe("Whether customers were affected"),
  since: z.iso.date().transform((day) => new Date(day)),
  actions: z.array(z.string()).default([]),
});
const VERDICT = { serious: true, since: new Date("2026-01-02"), actions: [] };
const profile = "judge";

test("an output type is shown to the model, and parses and types the output", async (t) => {
  const { client } = await startDesk(t);
  const result = await client.run("Judge", { profile, output: Verdict });
  // @ts-expect-error The output is typed only once `ok` is tested.
  assert.ok(result.output.since);
  assert.ok(result.ok);
  assert.equal(result.output.since.getUTCFullYear(), 2026);
  assert.match(await lastPrompt(client, result.runId), /Whether customers were affected/);

  assert.deepEqual((await (await client.spawn("Judge", { profile, output: Verdict })).result()).output, VERDICT);
});

test("with an output type, a reply's text is only the final answer", async (t) => {
  const { client } = await startDesk(t);
  const chat = client.conversation("c1", { profile, output: Verdict });
  const reply = await chat.send("Try twice");
  const pieces = await toArray(reply);
  assert.deepEqual(
    pieces.map((json) => Verdict.parse(JSON.parse(json))),
    [VERDICT],
  );
  const result = await reply.result();
  assert.deepEqual([result.ok && result.output.serious, result.usage?.llmCalls], [true, 2]);

  const other = await (await chat.send("Judge", { output: z.object({ since: z.string() }) })).result();
  assert.equal(other.ok && other.output.since, "2026-01-02");
});

test("JSON in a profile's own schema is streamed once", async (t) => {
  const chat = (await startDesk(t)).client.conversation("c1", { profile: "rater" });
  const reply = await chat.send("Rate");
  assert.equal(await textOf(reply), '{"serious":  true}');
  assert.deepEqual((await reply.result()).output, { serious: true, actions: [] });
});

test("an answer that never fits is a result, and one that breaks a refinement is an error", async (t) => {
  const { client } = await startDesk(t);
  const result = await client.run("Judge", { profile, output: z.object({ missing: z.number() }) });
  assert.equal(result.ok, false);

  const output = Verdict.extend({ serious: z.boolean().refine((serious) => !serious, "too serious") });
  await assert.rejects(client.run("Judge", { profile, output }), (error) => {
    assert.ok(error instanceof OutputError);
    assert.match(error.message, /serious: too serious/);
    return error.result.ok;
  });
});

test("outputSchema is sent as it is, also for a type that gives no JSON Schema", async (t) => {
  const { client } = await startDesk(t);
  const output = mini.object({ serious: mini.boolean() });
  await assert.rejects(client.run("Judge", { profile, output }), /give `outputSchema`/);
  const result = await client.run("Judge", {
    profile,
    output,
    outputSchema: mini.toJSONSchema(output, { io: "input" }),
  });
  assert.deepEqual(result.output, { serious: true });

  await assert.rejects(client.run("Judge", { outputSchema: { type: "nothing" } }), { field: "output_schema" });
});
