import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page, Request } from "playwright-core";

import { assertWholeLog, ofKind } from "../../typescript/tests/support/helpers.js";
import { startModel } from "../../typescript/tests/support/model.js";
import { assertAccessible, start } from "./support/console.js";
import { entry, eventually, logOf, NEVER, runStatus, steer, transcript } from "./support/run-page.js";

const POET = { fabric: { root: "poet" }, agents: { poet: { kind: "llm" } } };
/** Its runs go on until they are told to finish. */
const PATIENT = {
  ...POET,
  replies: [
    { path: "poet", when: "finish", text: "Finished." },
    { path: "poet", ...NEVER },
  ],
};

function outOfDate(page: Page) {
  return page.getByRole("status").getByText("Out of date");
}

/** Once it is there, a steer has to wait for the next. */
function modelCall(page: Page) {
  return transcript(page).getByRole("link", { name: "Prompt" });
}

/** Gives the methods of the calls that the page has open. */
function trackCalls(page: Page): () => string[] {
  const open = new Set<Request>();
  page.on("request", (request) => request.method() === "POST" && open.add(request));
  page.on("requestfinished", (request) => open.delete(request));
  page.on("requestfailed", (request) => open.delete(request));
  return () => [...open].map((request) => request.url().replace(/.*\//, "")).sort();
}

/** A headless page is never hidden of itself. */
function setHidden(page: Page, isHidden: boolean): Promise<void> {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, isHidden);
}

test("a page outlives a crash of the server in mid-answer, and ends with every event once", async (t) => {
  const model = await startModel(t);
  const { page, client, server } = await start(t, POET, ["--llm-url", model.url, "--model", "slow"]);
  const run = await client.spawn("Write");
  await page.goto(`#/runs/${run.id}`);
  (await model.nextCall()).say("A lost beginning");
  await transcript(page).getByText("A lost beginning").waitFor();
  await page.getByLabel("Steer poet").fill("Half a thought");

  await server.crash(async () => {
    await outOfDate(page).waitFor();
    await assertAccessible(page);
  });
  const answer = await model.nextCall();
  answer.say("Roses ");
  await transcript(page).getByText("Roses", { exact: true }).waitFor();
  await outOfDate(page).waitFor({ state: "hidden" });
  answer.say("are red.");
  answer.finish();
  await entry(page, "Ended: OK").waitFor();
  await runStatus(page, "OK").waitFor();

  const log = await logOf(client, run.id);
  assertWholeLog(log);
  // The others are parts of an earlier event's entry.
  const heads = log.filter(({ kind }) => !["started", "llmResult"].includes(kind.case ?? ""));
  assert.deepEqual(
    await page.getByRole("link", { name: "Link to event" }).allTextContents(),
    heads.map(({ seq }) => `#${seq}`),
  );
  assert.deepEqual(
    await transcript(page)
      .getByText(/Roses|lost beginning/)
      .allTextContents(),
    ["Roses are red."],
  );
  assert.equal(await page.getByLabel("Steer poet").inputValue(), "Half a thought");
});

test("a run that is opened while the server is away appears once that is back", async (t) => {
  const { page, client, server } = await start(t, PATIENT);
  await client.run("Finish the poem");
  await page.goto("#/runs");
  const link = page.getByRole("link", { name: "Finish the poem" });
  await link.waitFor();
  await server.crash(async () => {
    await link.click();
    await page.getByText("Loading…").waitFor();
    await outOfDate(page).waitFor();
    assert.equal(await page.getByRole("alert").count(), 0);
  });
  await transcript(page).getByText("Finished.").waitFor();
  await outOfDate(page).waitFor({ state: "hidden" });
});

test("eight tabs on live runs all stay live and can act, over six connections", async (t) => {
  const { profile, client } = await start(t, PATIENT);
  const tabs = [];
  for (let number = 1; number <= 8; number++) {
    const run = await client.spawn(`Poem ${number}`);
    const page = await profile.newPage();
    await page.goto(`#/runs/${run.id}`);
    await modelCall(page).waitFor();
    tabs.push({ run, page });
  }
  // The last tab goes first, so that it acts while the first ones hold all the streams.
  for (const { page } of tabs.toReversed()) await steer(page, "Take your time.");
  for (const { page } of tabs) await entry(page, "Take your time.").getByText("Not read yet").waitFor();
  await Promise.all(
    tabs.map(async ({ run, page }) => {
      await run.steer("Finish.", { interrupt: true });
      await transcript(page).getByText("Finished.").waitFor();
      await runStatus(page, "OK").waitFor();
      assert.equal(await outOfDate(page).count(), 0);
      assert.equal(ofKind(await logOf(client, run.id), "steered").length, 2);
    }),
  );
});

test("a tab holds two streams, whatever it has looked at and however many steers are unread", async (t) => {
  const { page, client } = await start(t, PATIENT);
  const calls = trackCalls(page);
  for (const goal of ["One", "Two", "Three"]) {
    const run = await client.spawn(goal);
    await page.goto(`#/runs/${run.id}`);
    await page.getByRole("heading", { name: goal }).waitFor();
    await modelCall(page).waitFor();
    for (const count of [1, 2]) {
      await steer(page, "Take your time.");
      await eventually(() => transcript(page).getByText("Not read yet").count(), count);
      await eventually(() => page.getByLabel("Steer poet").inputValue(), "");
    }
    await eventually(calls, ["Watch", "WatchRuns"]);
  }
  await page.getByRole("link", { name: "Agents" }).click();
  await eventually(calls, ["WatchRuns"]);
});

test("a hidden tab holds no stream, and catches up when it is shown", async (t) => {
  const { page, client } = await start(t, PATIENT);
  const calls = trackCalls(page);
  const run = await client.spawn("Write");
  await page.goto(`#/runs/${run.id}`);
  await eventually(calls, ["Watch", "WatchRuns"]);
  await setHidden(page, true);
  await eventually(calls, []);
  await client.setPolicy(run.id, { tools: [] });
  assert.equal(await entry(page, "Policy set").count(), 0);

  await setHidden(page, false);
  await entry(page, "Policy set").waitFor();
  await eventually(calls, ["Watch", "WatchRuns"]);

  await setHidden(page, true);
  await eventually(calls, []);
  await run.cancel();
  await setHidden(page, false);
  await entry(page, "Ended: Cancelled").waitFor();
  await runStatus(page, "Cancelled").waitFor();
  assert.equal(await outOfDate(page).count(), 0);
});
