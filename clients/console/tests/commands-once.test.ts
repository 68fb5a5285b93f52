// A command does what its button said, once, and what was typed for it is not lost.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { start } from "./support/console.js";
import { begin, button, DESK, field, screenLink, toArray } from "./support/desk.js";
import { eventually } from "./support/run-page.js";

test("a dialog that says Accept does not revert what somebody else has accepted meanwhile", async (t) => {
  const { page, client, folder } = await start(t, { ...DESK, fabric: { ...DESK.fabric, policy: {} } });
  const { runId, change } = await client.run("Write it.");
  await page.goto("#/runs");
  await page.getByText("change not merged").waitFor();
  await page.goto(`#/runs/${runId}?tab=change`);
  await button(page, "Accept…").click();
  await client.accept(runId, change?.tree ?? "");
  // A tab that is shown again reads the run at once, and not only at its next turn.
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await page.locator(".badge", { hasText: /^Merged$/ }).waitFor();

  await button(page.getByRole("dialog"), "Accept").click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.ok(existsSync(join(folder, "notes/note.txt")));
});

test("a message whose reply was lost starts no second run when it is sent again from a later visit", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat");
  await page.route("**/Spawn", async (route) => {
    await route.fetch();
    await route.fulfill({ status: 400, json: { code: "aborted", message: "a proxy lost the reply" } });
  });
  await field(page, "Message").fill("Pay now.");
  await button(page, "Send").click();
  await page.getByRole("alert").waitFor();
  await page.unrouteAll();

  await screenLink(page, "Inbox").click();
  await screenLink(page, "Chat").click();
  await button(page, "Send").click();
  await page.getByRole("article", { name: "Turn" }).getByText("Done.").waitFor();
  assert.equal((await toArray(client.listRuns())).length, 1);
});

test("a goal, a steer and an edit of arguments outlast a look at another screen", async (t) => {
  const { page, client } = await start(t, DESK);
  const runId = await begin(client, "Write it.");
  for (const [address, label] of [
    ["#/runs/new", "Goal"],
    [`#/runs/${runId}`, "Steer helper"],
    ["#/inbox", "path"],
  ] as const) {
    await page.goto(address);
    if (label === "path") await button(page, "Edit").click();
    await field(page, label).fill("typed");
    await screenLink(page, "Agents").click();
    await page.getByRole("heading", { name: "Agents" }).waitFor();
    await page.goBack();
    await eventually(() => field(page, label).inputValue(), "typed");
  }
});
