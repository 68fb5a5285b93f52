// A run's tree, timeline and transcript. run-tabs.test.ts has the other views of a thread.
import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";
import { Media } from "tenter";

import { ofKind, until } from "../../typescript/tests/support/helpers.js";
import { startModel } from "../../typescript/tests/support/model.js";
import { PNG } from "../../typescript/tests/support/pictures.js";
import { assertAccessible, start } from "./support/console.js";
import { call, delegate, entry, eventually, isInView, logOf, NEVER, row } from "./support/run-page.js";
import { runStatus, transcript } from "./support/run-page.js";

const LLM = { kind: "llm" };
const supervisor = (...names: string[]) => ({ kind: "supervisor", backend: "tools", sub_agents: names });

/** Each child works until it is told to finish, and only two work at once. */
const CREW = {
  fabric: { root: "lead", budget: { max_parallel: 2 } },
  agents: { lead: supervisor("ann", "bob", "cat"), ann: LLM, bob: LLM, cat: LLM },
  replies: [
    { path: "lead", turn: 1, tool_calls: [delegate("ann"), delegate("bob"), delegate("cat")] },
    { path: "lead", text: "All done." },
    { path: "lead/*", when: "finish", text: "Finished." },
    { path: "lead/*", ...NEVER },
  ],
};

const NESTED = {
  fabric: { root: "lead" },
  agents: { lead: supervisor("team", "editor"), team: supervisor("writer"), writer: LLM, editor: LLM },
  replies: [
    { path: "lead", turn: 1, tool_calls: [delegate("team")] },
    { path: "lead", turn: 2, tool_calls: [delegate("editor", 'Check the "heron" (twice).')] },
    { path: "lead/team", turn: 1, tool_calls: [delegate("writer")] },
    { path: "**/writer", text: "A Heron stood still." },
    { path: "**", text: "Done." },
  ],
};

const READER = {
  fabric: { root: "reader", workspaces: { app: { path: "app" } }, budget: { max_llm_calls: 200 } },
  agents: { reader: { kind: "llm", tools: ["read_file", "shell", "ask_user"] } },
  files: { "app/notes.txt": "Buy <b>milk</b>.\n", "app/dot.png": PNG },
};

/** Where a bar begins and ends, as shares of the timeline's width. */
function bar(page: Page, thread: string, kind: string): Promise<{ left: number; right: number }> {
  return row(page, thread)
    .locator(`.bar-${kind}`)
    .evaluate((path: SVGPathElement) => {
      const [{ x, width }, whole] = [path.getBBox(), path.ownerSVGElement?.viewBox.baseVal.width ?? NaN];
      return { left: x / whole, right: (x + width) / whole };
    });
}

test("threads appear and end live, and the timeline shows which worked together and which waited", async (t) => {
  const { page, client } = await start(t, CREW);
  const run = await client.spawn("Share the work");
  await page.goto(`#/runs/${run.id}`);
  const statuses = { lead: "Waiting", ann: "Running", bob: "Running", cat: "Queued" };
  for (const [name, status] of Object.entries(statuses)) await row(page, name, status).waitFor();
  await assertAccessible(page);

  const { threads } = await client.getRun(run.id);
  for (const name of ["ann", "bob", "cat"]) {
    const { threadId } = threads.find(({ path }) => path === `lead/${name}`) ?? assert.fail(name);
    await row(page, name, "Running").locator(".bar-model").waitFor();
    await client.steer(threadId, "Finish.", { interrupt: true });
    await row(page, name, "OK").waitFor();
    await entry(page, `Delegated to ${name}`).getByText("OK", { exact: true }).waitFor();
  }
  await row(page, "lead", "OK").waitFor();
  await runStatus(page, "OK").waitFor();

  const [ann, bob] = [await bar(page, "ann", "model"), await bar(page, "bob", "model")];
  const [queued, cat] = [await bar(page, "cat", "queued"), await bar(page, "cat", "model")];
  assert.ok(ann.left < bob.right && bob.left < ann.right, "ann and bob overlap");
  assert.ok(Math.abs(queued.right - ann.right) < Math.abs(queued.left - ann.right), "cat waits until ann ends");
  assert.ok(cat.left > ann.left && cat.left >= queued.right - 0.005, "cat works after its wait");

  await row(page, "cat").click();
  await page.getByRole("button", { name: "Zoom to thread" }).click();
  await page.getByRole("button", { name: "Zoom to thread", pressed: true }).waitFor();
  const zoomed = await bar(page, "cat", "queued");
  assert.equal(zoomed.left, 0);
  assert.ok((await bar(page, "cat", "waiting")).right > 0.999);
  assert.ok(zoomed.right > queued.right - queued.left);
});

test("a child that is added while the page is open appears in the tree", async (t) => {
  const { page, client } = await start(t, { ...CREW, replies: [{ path: "**", ...NEVER }] });
  const run = await client.spawn("Wait");
  await page.goto(`#/runs/${run.id}`);
  await page.getByText("1 thread", { exact: true }).waitFor();
  const child = await client.spawn("Help", { parentThreadId: run.id, profile: "ann" });
  await row(page, "ann", "Running").waitFor();
  await child.cancel();
  await row(page, "ann", "Cancelled").waitFor();
});

test("a long wait for a person is drawn shorter", async (t) => {
  const replies = [{ path: "reader", tool_calls: [call("ask_user", { question: "Which?" })] }];
  const { page, client } = await start(t, { ...READER, replies });
  const run = await client.spawn("Ask", { interactive: true });
  await page.clock.setFixedTime(Date.now() + 3_600_000);
  await page.goto(`#/runs/${run.id}`);
  await row(page, "reader", "Needs input").waitFor();
  await page.getByText("Idle, drawn shorter").waitFor();
  const { left, right } = await bar(page, "reader", "person");
  assert.ok(right > 0.999 && left > 0.5, `the wait is drawn from ${left} to ${right}`);
});

test("the tree is walked and folded with the keyboard and the mouse", async (t) => {
  const { page, client } = await start(t, NESTED);
  const { runId } = await client.run("Write");
  await page.goto(`#/runs/${runId}`);
  await row(page, "lead", "OK").waitFor();
  const shown = () => page.getByRole("treeitem").locator(".clip").allTextContents();
  const press = async (key: string, selected: string, rows = ["lead", "team", "writer", "editor"]) => {
    await page.keyboard.press(key);
    await eventually(shown, rows);
    await row(page, selected)
      .and(page.getByRole("treeitem", { selected: true }))
      .waitFor();
    await page.getByRole("heading", { level: 2, name: new RegExp(`${selected}$`) }).waitFor();
  };
  await page.getByRole("tree").focus();
  await press("ArrowDown", "team");
  await press("ArrowRight", "writer");
  await press("ArrowLeft", "team");
  await press("ArrowLeft", "team", ["lead", "team", "editor"]);
  await press("ArrowDown", "editor", ["lead", "team", "editor"]);
  await press("ArrowUp", "team", ["lead", "team", "editor"]);
  await press("ArrowRight", "team");
  await press("Home", "lead");
  await press("End", "editor");

  await row(page, "lead").locator(".twisty").click();
  await eventually(shown, ["lead"]);
  await page.getByRole("treeitem", { expanded: false, selected: true }).waitFor();
  await transcript(page).getByRole("link", { name: "editor" }).click();
  await eventually(shown, ["lead", "team", "writer", "editor"]);
});

test("an answer grows as it is written, also on a page that is opened in the middle of it", async (t) => {
  const model = await startModel(t);
  const flags = ["--llm-url", model.url, "--model", "slow"];
  const { page, profile, client } = await start(t, { fabric: { root: "poet" }, agents: { poet: LLM } }, flags);
  const run = await client.spawn("Write");
  const answer = await model.nextCall();
  await page.goto(`#/runs/${run.id}`);
  answer.say("Größe 🌍 ");
  await transcript(page).getByText("Größe 🌍", { exact: true }).waitFor();

  // Only two tabs stream a run, so the third polls.
  const late = [await profile.newPage(), await profile.newPage()];
  for (const tab of late) {
    await tab.goto(`#/runs/${run.id}`);
    await transcript(tab).getByText("Größe 🌍", { exact: true }).waitFor();
  }
  answer.say("and **more**");
  for (const tab of [page, ...late])
    await transcript(tab).getByText("Größe 🌍 and **more**", { exact: true }).waitFor();
  answer.finish();
  for (const tab of [page, ...late]) {
    await entry(tab, "Ended: OK").waitFor();
    assert.deepEqual(await transcript(tab).getByText("Größe").allTextContents(), ["Größe 🌍 and more"]);
  }
});

test("a tool call shows its arguments, output and images, and a model call its prompt", async (t) => {
  const reads = ["notes.txt", "dot.png", "absent.txt"].map((path) => call("read_file", { path }));
  const replies = [
    { path: "reader", turn: 1, tool_calls: reads },
    { path: "reader", text: "Read." },
  ];
  const { page, client } = await start(t, { ...READER, replies });
  const { runId } = await client.run("Read them", { inputs: { logo: new Media(PNG, "logo.png") } });
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("button", { name: "read_file notes.txt" }).click();
  await entry(page, "notes.txt").getByText("Buy <b>milk</b>.").waitFor();
  assert.match(await entry(page, "notes.txt").innerText(), /path\s+notes\.txt\s+Output/i);
  await entry(page, "absent.txt").getByText("Error", { exact: true }).waitFor();
  const image = entry(page, "dot.png").getByRole("img", { name: /image/ });
  await eventually(() => image.evaluate((img: HTMLImageElement) => img.naturalWidth), 1);
  await assertAccessible(page);

  const { seq } = ofKind(await logOf(client, runId), "llmCall").at(-1) ?? assert.fail();
  const prompt = await client.getPrompt(runId, seq);
  await page.getByRole("link", { name: "Prompt" }).last().click();
  const dialog = page.getByRole("dialog", { name: `The prompt of call #${seq}` });
  await dialog.waitFor();
  await page.reload();
  await dialog.getByRole("heading", { name: `${prompt.messages.length} messages` }).waitFor();
  assert.match(await dialog.innerText(), /You are reader\.[^]*Read them[^]*Buy <b>milk<\/b>\./);
  await eventually(() => dialog.getByRole("img", { name: /image/ }).count(), 2);
  await assertAccessible(page);
  await page.keyboard.press("Escape");
  await dialog.waitFor({ state: "hidden" });
  assert.doesNotMatch(page.url(), /prompt/);
  await page.getByRole("link", { name: "Link to event 1", exact: true }).click();
  await page.locator(".entry.linked").waitFor();
  assert.doesNotMatch(page.url(), /prompt/, "a link to an event opens the prompt again");
});

test("a command's output is shown while it runs, also after a reload", async (t) => {
  // The server keeps none of it for a reader who comes later, so the command goes on printing.
  const command = "while echo line $((6 * 7)); do sleep 0.1; done";
  const replies = [{ path: "reader", tool_calls: [call("shell", { command })] }];
  const { page, client } = await start(t, { ...READER, replies });
  const run = await client.spawn("Run it");
  await page.goto(`#/runs/${run.id}`);
  await transcript(page).getByText("line 42").waitFor();
  await page.reload();
  await transcript(page).getByText("[…] line 42").waitFor();
  assert.deepEqual(ofKind(await logOf(client, run.id), "toolResult"), []);
  await run.cancel();
});

test("search finds text in every thread, and a result leads to its event", async (t) => {
  const { page, client } = await start(t, NESTED);
  const { runId } = await client.run("Write");
  await page.goto(`#/runs/${runId}`);
  await row(page, "lead", "OK").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type('"heron" (tw');
  const matches = page.getByRole("region", { name: "Matches" });
  const places = async () => (await matches.locator(".small-print").allTextContents()).map((at) => at.split(" · #")[0]);
  await eventually(places, ["lead · delegate", "lead/editor · goal"]);

  const box = page.getByRole("searchbox", { name: "Search in this run" });
  await box.fill("no such words");
  await page.getByText("No event holds that text").waitFor();
  await box.fill("heron stood");
  await page.reload();
  const match = matches.getByRole("link", { name: "lead/team/writer · model" });
  await match.waitFor();
  await assertAccessible(page);
  await match.click();
  await page.getByRole("heading", { name: "lead/team/writer" }).waitFor();
  assert.match(await page.locator(".entry.linked").innerText(), /A Heron stood still\./);
  await page.goBack();
  await match.waitFor();
});

test("a run or a thread that does not exist is said to be missing", async (t) => {
  const { page, client } = await start(t, NESTED);
  const { runId } = await client.run("Write");
  for (const id of ["0".repeat(32), "nonsense"]) {
    await page.goto("about:blank");
    await page.goto(`#/runs/${id}`);
    assert.match(await page.getByRole("alert").innerText(), /run/i);
  }
  await assertAccessible(page);
  await page.goto(`#/runs/${runId}?thread=99`);
  await page.getByText("The run has no such thread").waitFor();
  await assertAccessible(page);
  await row(page, "writer").click();
  await transcript(page).getByText("A Heron stood still.").waitFor();
});

test("a link to an event far down a long transcript lands on it", async (t) => {
  const reads = Array.from({ length: 10 }, () => call("read_file", { path: "notes.txt" }));
  const turns = Array.from({ length: 25 }, (_, index) => ({
    path: "reader",
    turn: index + 1,
    text: `Turn ${index + 1}.${"\n\nMore.".repeat(index % 7)}`,
    tool_calls: reads,
  }));
  const { page, client } = await start(t, { ...READER, replies: [...turns, { path: "reader", text: "Read." }] });
  const { runId } = await client.run("Read on");
  const calls = ofKind(await logOf(client, runId), "llmCall");
  // First as a new page, and then within it.
  for (const turn of [20, 8]) {
    const seq = calls[turn - 1]?.seq ?? assert.fail();
    await page.goto(`#/runs/${runId}?event=${seq}`);
    await row(page, "reader", "OK").waitFor();
    // The entries around it are drawn later, and must not push it away.
    await entry(page, `Turn ${turn - 1}.`).waitFor();
    await entry(page, `Turn ${turn + 1}.`).waitFor();
    assert.ok(await isInView(page.getByRole("link", { name: `Link to event ${seq}`, exact: true })), `turn ${turn}`);
  }
  assert.equal(await entry(page, "Ended: OK").count(), 0, "what is far from the screen is not drawn");
  await page.getByRole("button", { name: "Latest" }).click();
  await until(() => isInView(transcript(page).getByText("Ended: OK")));
});
