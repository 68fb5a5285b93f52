import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";
import type { proto } from "tenter";

import { assertAccessible, start } from "./support/console.js";
import { DESK, eventually, field } from "./support/desk.js";

const DAY_MS = 86_400_000;
const METERED = {
  ...DESK,
  fabric: {
    ...DESK.fabric,
    usage: { labels: ["team"] },
    quotas: [
      { per: "label.team", window: "month", max_tokens: 9000, max_cost_usd: 20, max_live_runs: 5, only: ["red"] },
    ],
  },
};

/** Cost, tokens, model calls and runs. These runs use so little, at such round prices, that the page rounds nothing. */
function amounts({ costMicroUsd, inputTokens, outputTokens, llmCalls, runs }: proto.UsageSum): number[] {
  return [Number(costMicroUsd) / 1e6, Number(inputTokens + outputTokens), Number(llmCalls), Number(runs)];
}

function numberIn(text: string): number {
  return Number(text.replace(/[$,–]/g, ""));
}

async function totals(page: Page): Promise<number[]> {
  return (await page.getByRole("definition").allInnerTexts()).map(numberIn);
}

/** Each row's amounts by its name, in the order of `amounts`. */
async function rows(page: Page, by: string): Promise<Record<string, number[]>> {
  const texts = await page
    .getByRole("table", { name: `By ${by}` })
    .locator("tbody tr")
    .allInnerTexts();
  const cells = texts.map((text) => text.split("\t"));
  return Object.fromEntries(cells.map(([name = "", ...rest]) => [name.trim(), rest.map(numberIn).reverse()]));
}

test("with nothing used and no quota, the page says both", async (t) => {
  const { page } = await start(t, DESK);
  await page.goto("#/usage");
  await page.getByText("Nothing was used in this time").waitFor();
  await page.getByText("No quota applies.").waitFor();
  assert.deepEqual(await totals(page), [0, 0, 0, 0]);
  await assertAccessible(page);
  await page.goto("#/usage?by=colour");
  await page.getByRole("alert").getByText("colour").waitFor();
});

test("totals, rows and quotas are those of GetUsage, however they are grouped", async (t) => {
  const { page, client } = await start(t, METERED);
  await client.run("Hello.", { labels: { team: "red" } });
  await client.run("Help.", { profile: "triage", labels: { team: "blue" } });
  await client.run("Greet.", { profile: "greeter", variables: { customer: "Ada" } });
  await page.goto("#/usage");
  const { total, quotas } = await client.getUsage();
  await eventually(() => totals(page), amounts(total ?? assert.fail()));
  await assertAccessible(page);

  const { costMicroUsd, tokens } = quotas[0] ?? assert.fail("there is no quota");
  const meters = await page.locator(".meter .number").allInnerTexts();
  assert.deepEqual(
    meters.map((text) => text.split(" of ").map(numberIn)),
    [
      [Number(costMicroUsd?.used) / 1e6, 20],
      [Number(tokens?.used), 9000],
      [0, 5],
    ],
  );

  for (const by of ["profile", "model", "principal", "label.team"] as const) {
    await field(page, "By").selectOption(by);
    const sums = (await client.getUsage({ groupBy: [by] })).rows.map((row) => ({ name: row.group[by] ?? "", row }));
    // Runs are counted under no model.
    const expected =
      by === "model"
        ? sums.filter(({ name }) => name).map(({ name, row }) => [name, amounts(row).slice(0, 3)] as const)
        : sums.map(({ name, row }) => [name || "none", amounts(row)] as const);
    await eventually(() => rows(page, by.replace("label.", "")), Object.fromEntries(expected));
  }
  await page.getByRole("link", { name: "blue" }).click();
  await page.getByRole("link", { name: "Help." }).waitFor();
  assert.equal(await page.getByRole("row").count(), 2);
});

test("each range has its own bars, and leaves out what came before it", async (t) => {
  const { page, client } = await start(t, DESK, [], { timezoneId: "Pacific/Auckland" });
  await client.run("Hello.");
  await page.goto("#/usage");
  await field(page, "Show").selectOption("Runs");
  for (const [range, unit, count] of [
    ["Last 24 hours", "hour", 24],
    ["Last 7 days", "day", 7],
    ["Last 30 days", "day", 30],
    ["Last 12 months", "month", 12],
  ] as const) {
    await field(page, "Time").selectOption(range);
    const bars = page.getByRole("list", { name: `Runs by ${unit}` }).getByRole("listitem");
    await eventually(() => bars.count(), count);
    assert.equal(await bars.and(page.getByLabel(/: 1$/)).count(), 1, range);
  }
  assert.equal(new URL(page.url()).hash, "#/usage?show=runs&range=year");

  await page.clock.setFixedTime(Date.now() + 10 * DAY_MS);
  await field(page, "Time").selectOption("Last 30 days");
  await eventually(() => page.getByRole("listitem").count(), 30);
  assert.equal((await totals(page)).at(-1), 1);
  await field(page, "Time").selectOption("Last 7 days");
  await page.getByText("Nothing was used in this time").waitFor();
});
