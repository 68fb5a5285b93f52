// What a run's page says of how it ended, and of what it cost.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { BIN } from "../../typescript/tests/support/process.js";
import { assertAccessible, newProfile, Server, start } from "./support/console.js";
import { DESK } from "./support/desk.js";
import { entry, eventually, row } from "./support/run-page.js";

test("the README's demo opens on a tree that is at work", async (t) => {
  const env = { ...process.env, TENTER_BIN: BIN, BROWSER: "true" };
  const demo = spawn("../../scripts/demo", { env, stdio: ["ignore", "pipe", "ignore"] });
  t.after(() => demo.kill() && once(demo, "exit"));
  const [url] = (await once(createInterface(demo.stdout), "line")) as [string];
  const page = await (await newProfile(t, url)).newPage();
  await page.goto(url);
  await row(page, "chart_reader").waitFor();

  await page.goto("#/runs?outcome=rejected");
  await page.getByRole("link", { name: "Get the tests passing" }).click();
  await row(page, "@review", "Not approved").waitFor();
  assert.match(await page.locator(".run-head").innerText(), /Rejected[^]*review[^]*\+ \$[\d.]+ for reviews/);
});

test("the README's first run shows its brief, and not the record of how that was made", async (t) => {
  const server = await Server.start(t, "../../config");
  const inputs = { text: readFileSync("../../config/samples/incident.txt", "utf8") };
  const { runId } = await server.client().run("Brief me on this", { inputs });
  const page = await (await newProfile(t, server.url)).newPage();
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("link", { name: "Go to the end" }).click();
  const ending = entry(page, "Ended: OK");
  await ending.locator(".prose li", { hasText: "On Tuesday the checkout service was slow" }).first().waitFor();
  assert.doesNotMatch(await ending.innerText(), /"delegations"/);
  await assertAccessible(page);
});

test("a live rerun counts what it has reused apart from what it has paid for", async (t) => {
  const { page, client } = await start(t, DESK);
  const source = await client.spawn("Write it.");
  await eventually(async () => (await client.getRun(source.id)).run.pendingApprovals, 1);
  const { usage } = await source.cancel();
  const rerun = await client.rerun(source.id);
  await page.goto(`#/runs/${rerun.id}`);
  const tokens = Number((usage?.inputTokens ?? 0n) + (usage?.outputTokens ?? 0n)).toLocaleString("en-US");
  await page.getByText(`+ ${tokens} reused for free`).waitFor();
  assert.doesNotMatch(await page.locator(".run-head").innerText(), /tokens|\$/);
});

test("a fork's time leaves out the age of its source", async (t) => {
  const { page, client } = await start(t, {
    agents: { solo: { kind: "llm" } },
    replies: [{ path: "solo", text: "Hi." }],
  });
  const { runId } = await client.run("Go.");
  const fork = await client.fork(runId, 3n);
  const times = new Map<string, number>();
  const ms = (time?: { seconds: bigint; nanos: number }) => Number(time?.seconds) * 1000 + (time?.nanos ?? NaN) / 1e6;
  for await (const update of fork) {
    if (update.type !== "event") continue;
    const { kind, time } = update.event;
    times.set(kind.case ?? "", ms(time));
    if (kind.case === "forked") times.set("source", ms(kind.value.sourceTime));
  }
  const at = (name: string) => times.get(name) ?? assert.fail(name);
  const own = at("ended") - at("forked") + at("source") - at("started");

  await page.goto(`#/runs/${fork.id}`);
  const [amount, unit] = (await row(page, "solo", "OK").locator(".number").last().innerText()).split(" ");
  const step = unit === "ms" ? 1 : 100;
  assert.ok(
    Math.abs(Number(amount) * (unit === "ms" ? 1 : 1000) - own) <= step,
    `${amount ?? ""} ${unit ?? ""} for ${own} ms`,
  );
});
