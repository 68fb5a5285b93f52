import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { ofKind } from "../../typescript/tests/support/helpers.js";
import { assertAccessible, start } from "./support/console.js";
import { markdown } from "./support/project.js";
import { call, changedLines, delegate, eventually, logOf, NEVER, section } from "./support/run-page.js";

const READER = { kind: "llm", description: "Reads.", tools: ["read_file"] };
const read = (path: string) => call("read_file", { path });
const TEAM = {
  fabric: { root: "lead", workspaces: { app: { path: "app" } } },
  agents: { lead: { kind: "supervisor", backend: "tools", sub_agents: ["reader"] }, reader: READER },
  files: { "app/a.txt": "A\n" },
  replies: [
    { path: "lead", when: "wait", ...NEVER },
    { path: "lead", turn: 1, tool_calls: [delegate("reader")] },
    { path: "lead", text: "Done." },
    { path: "*/reader", turn: 1, when: "the other file", tool_calls: [read("b.txt")] },
    { path: "*/reader", turn: 1, tool_calls: [read("a.txt")] },
    { path: "*/reader", when: "the other file", text: "There is no B." },
    { path: "*/reader", text: "It says A." },
  ],
};
const FIRST = "The first request that differs";
const SAME = "Their requests, tool calls and outputs are the same";

test("a fork is compared with its source: the first request that differs, tool calls and endings", async (t) => {
  const { page, client } = await start(t, TEAM);
  const { runId } = await client.run("Read");
  const { seq } = ofKind(await logOf(client, runId), "llmCall")[1] ?? assert.fail();
  const fork = await client.fork(runId, seq, { steers: [{ path: "lead/reader", message: "Take the other file." }] });
  await fork.result();
  await page.goto(`#/runs/${fork.id}`);
  await page.getByRole("link", { name: "Compare" }).click();
  const first = section(page, FIRST);
  await first.getByText("Take the other file.").waitFor();
  assert.match(await first.innerText(), new RegExp(`lead/reader: call #${seq} before`));
  const reader = page.getByRole("article").filter({ has: page.getByRole("heading", { name: "lead/reader" }) });
  const [callA, callB] = ['read_file {"path":"a.txt"}', 'read_file {"path":"b.txt"} (error)'];
  assert.deepEqual(await changedLines(reader), [`−${callA}`, `+${callB}`, "−It says A.", "+There is no B."]);
  assert.equal(await page.getByRole("article").count(), 1);
  await assertAccessible(page);

  await page.getByRole("link", { name: "Swap" }).click();
  await eventually(() => changedLines(reader), [`−${callB}`, `+${callA}`, "−There is no B.", "+It says A."]);
  await page.reload();
  await first.getByRole("link", { name: `call #${seq} after` }).click();
  await page.getByTitle(runId).waitFor();
  await page.locator(`#event-${seq}.linked`).waitFor();
});

test("a rerun is the same as its source until the config changes, and then the changed line is shown", async (t) => {
  const { page, client, server, folder } = await start(t, TEAM);
  const { runId } = await client.run("Read");
  const rerun = async () => (await (await client.rerun(runId)).result()).runId;
  await page.goto(`#/compare/${runId}/${await rerun()}`);
  await page.getByText(SAME).waitFor();
  const calls = page.getByRole("row", { name: "Model calls" }).getByRole("cell");
  assert.deepEqual(await calls.allTextContents(), ["4", "4 (4 reused)"]);
  await assertAccessible(page);

  writeFileSync(join(folder, "agents/reader/AGENT.md"), markdown(READER, "You read with care."));
  await server.crash();
  await page.goto(`#/compare/${runId}/${await rerun()}`);
  await eventually(() => changedLines(section(page, FIRST)), ["−You are reader.", "+You read with care."]);
  assert.deepEqual(await calls.allTextContents(), ["4", "4 (2 reused)"]);
  assert.equal(await page.getByText(SAME).count(), 0);
});

test("the other run is chosen from a list, or by its id or link", async (t) => {
  const { page, client, server } = await start(t, TEAM);
  const { runId } = await client.run("Read");
  const twin = await client.run("Read");
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("link", { name: "Compare" }).click();
  const others = page.getByRole("table", { name: "Runs" }).getByRole("link");
  await others.waitFor();
  await assertAccessible(page);
  await others.click();
  await page.getByText(SAME).waitFor();
  assert.ok(page.url().endsWith(`#/compare/${runId}/${twin.runId}`));

  const choose = async (typed: string) => {
    await page.getByRole("link", { name: "Choose another" }).click();
    await page.getByLabel("With the run of this id").fill(typed);
    await page.getByRole("button", { name: "Compare" }).click();
  };
  await choose("0".repeat(32));
  assert.match(await page.getByRole("alert").innerText(), /run/i);

  const live = await client.spawn("Wait");
  await choose(`${server.url}/#/runs/${live.id}?tab=budget`);
  await page.getByText("(it has not ended)").waitFor();
  await page.getByText("Gone").waitFor();
  await live.cancel();
  await page.getByRole("row", { name: "Status OK Cancelled" }).waitFor();
});
