import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import type { Page } from "playwright-core";
import { ChangeState, Outcome } from "tenter";

import { ofKind } from "../../typescript/tests/support/helpers.js";
import { startModel } from "../../typescript/tests/support/model.js";
import { assertAccessible, start } from "./support/console.js";
import { call, changedLines, delegate, entry, eventually, logOf, NEVER, nextRunId } from "./support/run-page.js";
import { openTab, row, runStatus, section, steer, transcript } from "./support/run-page.js";

const POET = { fabric: { root: "poet" }, agents: { poet: { kind: "llm" } } };

const edit = (old: string, now: string) => call("edit_file", { path: "list.txt", old, new: now });
const FIXER = {
  fabric: { root: "fixer", workspaces: { app: { path: "app" } } },
  agents: { fixer: { kind: "llm", tools: ["edit_file", "ask_user"] } },
  files: { "app/list.txt": "one\ntwo\n" },
  replies: [
    { path: "fixer", when: "stop here", text: "Stopped early." },
    { path: "fixer", turn: 1, tool_calls: [edit("one", "uno")] },
    { path: "fixer", turn: 2, tool_calls: [edit("two", "dos")] },
    { path: "fixer", text: "Translated." },
  ],
};
const WHOLE_CHANGE = ["−one", "−two", "+uno", "+dos"];

/** Checks the open dialog with axe, and presses its button. */
async function confirm(page: Page, title: string, verb: string): Promise<void> {
  const button = page.getByRole("dialog", { name: title }).getByRole("button", { name: verb, exact: true });
  await button.waitFor();
  await assertAccessible(page);
  await button.click();
}

test("a steer waits for the model's next request, and one that interrupts does not wait", async (t) => {
  const model = await startModel(t);
  const { page, client } = await start(t, POET, ["--llm-url", model.url, "--model", "slow"]);
  const run = await client.spawn("Write");
  const first = await model.nextCall();
  await page.goto(`#/runs/${run.id}`);
  await steer(page, "Make it rhyme.");
  await entry(page, "Make it rhyme.").getByText("Not read yet").waitFor();
  await eventually(() => page.getByLabel("Steer poet").inputValue(), "");
  first.say("Roses.");
  first.finish();
  (await model.nextCall()).say("Violets");
  await transcript(page).getByText("Violets").waitFor();

  await steer(page, "Be brief.", { interrupt: true });
  const last = await model.nextCall();
  last.say("Short.");
  last.finish();
  assert.equal((await run.result()).output, "Short.");
  for (const message of ["Make it rhyme.", "Be brief."])
    await entry(page, message).getByText("Delivered", { exact: true }).waitFor();
  const steers = ofKind(await logOf(client, run.id), "steered").map(({ kind }) => kind.value);
  assert.deepEqual(
    steers.map(({ message, interrupt }) => `${message} ${String(interrupt)}`),
    ["Make it rhyme. false", "Be brief. true"],
  );
  await page.getByLabel("Steer poet").waitFor({ state: "hidden" });
});

test("cancelling a thread leaves its run at work, and cancelling the run ends it", async (t) => {
  const { page, client } = await start(t, {
    fabric: { root: "lead" },
    agents: { lead: { kind: "supervisor", backend: "tools", sub_agents: ["poet"] }, ...POET.agents },
    replies: [
      { path: "lead", turn: 1, tool_calls: [delegate("poet")] },
      { path: "**", ...NEVER },
    ],
  });
  const run = await client.spawn("Write");
  await page.goto(`#/runs/${run.id}`);
  await row(page, "poet", "Running").click();
  await page.getByLabel("Steer poet").fill("Half a thought");
  await page.getByRole("button", { name: "Cancel thread" }).click();
  await page.getByLabel("Reason").fill("Wrong poet.");
  await confirm(page, "Cancel poet", "Stop it");
  await entry(page, "Ended: Cancelled").getByText("Wrong poet.").waitFor();
  await row(page, "lead", "Running").waitFor();
  assert.equal(await page.getByLabel("Steer poet").inputValue(), "Half a thought");
  const outcomes = async () => (await client.getRun(run.id)).threads.map(({ result }) => result?.outcome);
  assert.deepEqual(await outcomes(), [undefined, Outcome.CANCELLED]);

  const cancelRun = page.getByRole("button", { name: "Cancel run" });
  await cancelRun.click();
  await page.getByRole("button", { name: "Back" }).click();
  await cancelRun.and(page.locator(":focus")).waitFor();
  assert.deepEqual(await outcomes(), [undefined, Outcome.CANCELLED]);
  await cancelRun.click();
  await confirm(page, "Cancel the run", "Stop it");
  await runStatus(page, "Cancelled").waitFor();
  assert.deepEqual(await outcomes(), [Outcome.CANCELLED, Outcome.CANCELLED]);
});

test("questions are answered, and calls allowed or denied, in the transcript", async (t) => {
  const ask = call("ask_user", { question: "Into what?", options: ["Spanish", "Welsh"] });
  const replies = [
    { path: "fixer", turn: 3, tool_calls: [ask] },
    { path: "fixer", turn: 4, tool_calls: [call("ask_user", { question: "And then?" })] },
    ...FIXER.replies,
  ];
  const { page, client } = await start(t, { ...FIXER, replies });
  const run = await client.spawn("Translate", { interactive: true, policy: { ask: ["edit_file"] } });
  await page.goto(`#/runs/${run.id}?tab=budget`);
  await runStatus(page, "Needs input").waitFor();
  await page.getByRole("link", { name: "Go to the approval" }).click();
  const approval = page.getByRole("group", { name: "Approval of edit_file" });
  await approval.getByText("uno").waitFor();
  await assertAccessible(page);
  await approval.getByRole("button", { name: "Allow" }).click();
  await approval.getByText("dos").waitFor();
  await approval.getByLabel("Reason").fill("Leave that one.");
  await approval.getByRole("button", { name: "Deny" }).click();
  await transcript(page)
    .getByText(/^Denied by .*console: Leave that one\./)
    .waitFor();

  const question = page.getByRole("group", { name: "Question" });
  await question.getByText("Into what?").waitFor();
  await assertAccessible(page);
  await question.getByRole("button", { name: "Welsh" }).click();
  await question.getByText("And then?").waitFor();
  await question.getByLabel("Your answer").fill("Rest.");
  await page.keyboard.press("Enter");
  await runStatus(page, "OK").waitFor();
  assert.match(await entry(page, "Into what?").innerText(), /Answer\s+Welsh/i);
  const answers = ofKind(await logOf(client, run.id), "questionSettled").map(({ kind }) => kind.value.text);
  assert.deepEqual(answers, ["Welsh", "Rest."]);
  assert.match(Buffer.from(await client.getChange(run.id)).toString(), /^-one\n\+uno\n two$/m);
});

test("the change grows while the run works, and each step has its own diff", async (t) => {
  const { page, client } = await start(t, FIXER);
  const run = await client.spawn("Translate", { policy: { ask: ["edit_file"] } });
  const allow = async (count: number) => {
    const asked = async () => ofKind(await logOf(client, run.id), "approvalRequested");
    await eventually(async () => (await asked()).length, count);
    await client.approve((await asked()).at(-1)?.kind.value.approvalId ?? "");
  };
  await page.goto(`#/runs/${run.id}?tab=change`);
  await page.getByText("It has changed no file yet").waitFor();
  await allow(1);
  await eventually(() => changedLines(section(page, "The change so far")), ["−one", "+uno"]);
  assert.equal(await page.getByRole("button", { name: "Accept" }).count(), 0);
  await allow(2);
  await eventually(() => changedLines(section(page, "The whole change")), WHOLE_CHANGE);
  await assertAccessible(page);

  const saved = page.waitForEvent("download");
  await page.getByRole("button", { name: "Patch" }).click();
  assert.deepEqual(readFileSync(await (await saved).path()), Buffer.from(await client.getChange(run.id)));

  await section(page, "Made in 2 steps").getByRole("link").last().click();
  await eventually(() => changedLines(transcript(page)), ["−two", "+dos"]);
  await page.getByRole("button", { name: "edit_file", expanded: false }).click();
  await eventually(() => changedLines(transcript(page)), ["−one", "+uno", "−two", "+dos"]);
});

test("Accept writes the folder unless it conflicts, and Revert takes the change back", async (t) => {
  const { page, client, folder } = await start(t, FIXER);
  const file = join(folder, "app/list.txt");
  const { runId } = await client.run("Translate");
  const state = async () => [
    (await client.getRun(runId)).threads[0]?.result?.change?.state,
    readFileSync(file, "utf8"),
  ];
  const change = page.getByRole("region", { name: "Change" });
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("link", { name: "Review the change" }).click();
  await change.getByText("Not merged yet").waitFor();

  writeFileSync(file, "eins\ntwo\n");
  await page.getByRole("button", { name: "Accept…" }).click();
  await confirm(page, "Accept the change", "Accept");
  assert.match(await page.getByRole("dialog").getByRole("alert").innerText(), /No file was changed.*list\.txt/);
  await page.getByRole("button", { name: "Back" }).click();
  await change.getByText("In conflict").waitFor();
  await change.getByRole("listitem").getByText("list.txt", { exact: true }).waitFor();
  assert.deepEqual(await state(), [ChangeState.CONFLICT, "eins\ntwo\n"]);

  writeFileSync(file, "one\ntwo\n");
  await page.getByRole("button", { name: "Accept…" }).click();
  await page.getByRole("button", { name: "Accept", exact: true }).click();
  await change.getByText("Merged", { exact: true }).waitFor();
  assert.deepEqual(await state(), [ChangeState.MERGED, "uno\ndos\n"]);
  assert.equal(await page.getByRole("link", { name: "Review the change" }).count(), 0);

  await page.getByRole("button", { name: "Revert…" }).click();
  await confirm(page, "Revert the change", "Revert");
  await change.getByText("Reverted", { exact: true }).waitFor();
  assert.deepEqual(await state(), [ChangeState.REVERTED, "one\ntwo\n"]);
  assert.equal(await change.getByRole("button", { name: /Accept|Revert/ }).count(), 0);
});

test("a fork goes on from the chosen event with its steer, and leaves the source as it is", async (t) => {
  const { page, client } = await start(t, FIXER);
  const { runId } = await client.run("Translate");
  const before = await logOf(client, runId);
  const seq = ofKind(before, "llmCall")[1]?.seq ?? assert.fail();
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("button", { name: `Fork from event ${seq}`, exact: true }).click();
  await page.getByRole("dialog").getByLabel("Steer", { exact: true }).fill("Stop here.");
  await confirm(page, "Fork from here", "Fork");
  const forkId = await nextRunId(page, runId);
  await entry(page, "Forked here").waitFor();
  await transcript(page).getByText("Stopped early.").waitFor();
  assert.equal((await client.watch(forkId).result()).output, "Stopped early.");
  assert.equal((await client.getRun(forkId)).run.sourceRunId, runId);
  assert.deepEqual(await logOf(client, runId), before);
  const change = await openTab(page, "Change");
  await eventually(() => changedLines(change), ["−one", "+uno"]);

  await page.getByRole("link", { name: /^Fork of/ }).click();
  await transcript(page).getByText("Translated.").waitFor();
  await page.locator(".entry.linked").waitFor();
});

test("a fork of a run that waits for an approval asks for its own", async (t) => {
  const { page, client } = await start(t, FIXER);
  const run = await client.spawn("Translate", { policy: { ask: ["edit_file"] } });
  const approval = page.getByRole("group", { name: "Approval of edit_file" });
  await page.goto(`#/runs/${run.id}`);
  await approval.waitFor();
  await page.getByRole("button", { name: "Fork from event" }).last().click();
  const { lastSeq } = await client.getRun(run.id);
  await page.getByLabel("At the event").selectOption(String(lastSeq));
  await page.getByRole("button", { name: "Fork", exact: true }).click();
  await nextRunId(page, run.id);
  await entry(page, "Forked here").waitFor();
  for (const word of ["uno", "dos"])
    await approval.filter({ hasText: word }).getByRole("button", { name: "Allow" }).click();
  await runStatus(page, "OK").waitFor();
  await row(page, "fixer", "OK").waitFor();
  assert.equal(await page.getByText(/Needs input|Go to the approval/).count(), 0);
  assert.equal((await client.getRun(run.id)).run.pendingApprovals, 1);
});

test("a rerun reuses its source's answers, and a deleted run is gone", async (t) => {
  const { page, client } = await start(t, { ...POET, replies: [{ path: "poet", text: "Roses." }] });
  const { runId } = await client.run("Write");
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("button", { name: "Rerun" }).click();
  await confirm(page, "Rerun", "Rerun");
  const rerunId = await nextRunId(page, runId);
  await entry(page, "reused from the source").getByText("Roses.").waitFor();
  assert.equal((await client.getRun(rerunId)).run.sourceRunId, runId);

  await page.getByRole("link", { name: /^Rerun of/ }).click();
  await page.getByTitle(runId).waitFor();
  await page.getByRole("button", { name: "Delete run" }).click();
  await confirm(page, "Delete this run", "Delete");
  const links = page.getByRole("table", { name: "Runs" }).getByRole("link");
  await eventually(
    () => links.evaluateAll((all) => all.map((link) => link.getAttribute("href"))),
    [`#/runs/${rerunId}`],
  );
  await assert.rejects(client.getRun(runId), { reason: "RUN_NOT_FOUND" });
});
