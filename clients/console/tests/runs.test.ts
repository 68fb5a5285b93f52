import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";
import { Media, TableFile } from "tenter";

import { gate } from "../../typescript/tests/support/helpers.js";
import { PNG } from "../../typescript/tests/support/pictures.js";
import { assertAccessible, start } from "./support/console.js";
import { attach, begin, button, DESK, eventually, field, spawnedOf, toArray } from "./support/desk.js";

const BOM = "\ufeff";

function goals(page: Page): Promise<string[]> {
  return page.getByRole("table", { name: "Runs" }).locator(".goal > a").allTextContents();
}

/** The id of the run whose page the form has led to. */
async function started(page: Page): Promise<string> {
  const state = async () => [/#\/runs\/(?!new)/.test(page.url()), await page.getByRole("alert").allInnerTexts()];
  await eventually(state, [true, []]);
  return page.url().split("/").at(-1) ?? "";
}

test("the list says that it loads and that it is empty, and then follows each run live", async (t) => {
  const { page, client } = await start(t, DESK);
  const held = gate();
  await page.route("**/ListRuns", (route) => held.opened.then(() => route.continue()));
  await page.goto("#/runs");
  await page.getByRole("heading", { name: "Runs" }).waitFor();
  await page.getByText("Loading…").waitFor();
  await assertAccessible(page);
  held.open();
  await page.getByText("No runs yet").waitFor();
  await assertAccessible(page);

  const stalled = await begin(client, "Stall.");
  await begin(client, "Ask.");
  await page.getByRole("row", { name: "Running Stall." }).waitFor();
  await page.getByRole("row", { name: "Needs input Ask." }).waitFor();
  await assertAccessible(page);
  await client.cancel(stalled);
  await page.getByRole("row", { name: "Cancelled Stall." }).waitFor();
  assert.deepEqual(await goals(page), ["Ask.", "Stall."]);
  await page.getByRole("link", { name: "Stall." }).click();
  assert.equal(await started(page), stalled);
});

test("each filter narrows the list, and is kept in the address", async (t) => {
  const { page, client } = await start(t, DESK);
  await client.run("Greet.", { profile: "greeter", variables: { customer: "Ada" }, labels: { team: "red" } });
  await client.run("Break.", { labels: { team: "blue", tier: "1" } });
  await begin(client, "Stall.");
  const all = ["Stall.", "Break.", "Greet."];
  await page.goto("#/runs");
  const narrows = async (query: string, expected: string[]) => {
    await eventually(() => goals(page), expected);
    assert.equal(new URL(page.url()).hash, `#/runs?${query}`);
    await page.getByRole("link", { name: "Clear" }).click();
    await eventually(() => goals(page), all);
  };
  await field(page, "State").selectOption("Running");
  await narrows("state=running", ["Stall."]);
  await field(page, "Outcome").selectOption("Failed");
  await narrows("outcome=failed", ["Break."]);
  await field(page, "Profile").selectOption("greeter");
  await narrows("profile=greeter", ["Greet."]);
  await field(page, "Labels").fill("team=blue, tier=1");
  await page.keyboard.press("Enter");
  await narrows("label=team%3Dblue%2C+tier%3D1", ["Break."]);
  assert.equal(await field(page, "Labels").inputValue(), "");
  await page.getByRole("link", { name: "team=red" }).click();
  await narrows("label=team%3Dred", ["Greet."]);

  await page.goto("#/runs?state=ended&outcome=ok");
  await page.reload();
  await eventually(() => goals(page), ["Greet."]);
  assert.equal(await field(page, "Outcome").inputValue(), "ok");
});

test("a label's link finds its run, whatever the value holds", async (t) => {
  const { page, client } = await start(t, DESK);
  await client.run("Labelled.", { labels: { subject: "CN=Ada, O=Acme" } });
  await client.run("Plain.");
  await page.goto("#/runs");
  await page.getByRole("link", { name: "subject=CN=Ada, O=Acme" }).click();
  await eventually(() => goals(page), ["Labelled."]);
});

test("times are typed in the reader's zone, and are UTC in the address", async (t) => {
  const { page, client } = await start(t, DESK, [], { timezoneId: "Asia/Kolkata" });
  await client.run("Recent.");
  await page.goto("#/runs");
  await field(page, "Started").selectOption("Between…");
  await field(page, "Before").fill("2020-01-01T05:30");
  await page.getByText("No run fits these filters").waitFor();
  assert.match(decodeURIComponent(page.url()), /before=2020-01-01T00:00:00.000Z$/);
  await assertAccessible(page);
  await field(page, "Before").fill("");
  await field(page, "After").fill("2020-01-01T05:30");
  await eventually(() => goals(page), ["Recent."]);

  await page.clock.setFixedTime(Date.now() + 2 * 3_600_000);
  await field(page, "Started").selectOption("Last hour");
  await page.getByText("No run fits these filters").waitFor();
  assert.equal(new URL(page.url()).hash, "#/runs?time=hour");
  await field(page, "Started").selectOption("Last 24 hours");
  await eventually(() => goals(page), ["Recent."]);
});

test("a filter that means nothing is an error that names it, and not a list", async (t) => {
  const { page, client } = await start(t, DESK);
  await client.run("Hello.");
  for (const [query, words] of [
    ["state=asleep", /state “asleep” is none of queued/],
    ["outcome=constructor", /outcome “constructor”/],
    ["after=yesterday", /“yesterday” is no time/],
    ["label=team", /“team” as key=value/],
    [`label=${"k".repeat(5000)}%3Dv`, /label/i],
  ] as const) {
    await page.goto(`#/runs?${query}`);
    await page.getByRole("alert").filter({ hasText: words }).waitFor();
    assert.deepEqual(await goals(page), []);
    if (query === "state=asleep") await assertAccessible(page);
  }
  await page.getByRole("link", { name: "Clear" }).click();
  await eventually(() => goals(page), ["Hello."]);
});

test("Show more reaches the oldest run", async (t) => {
  const { page, client } = await start(t, DESK);
  await Promise.all(Array.from({ length: 52 }, (_, index) => client.run(`Run ${index}`, { workspaceRoots: [] })));
  const all = (await toArray(client.listRuns())).map(({ goal }) => goal);
  await page.goto("#/runs");
  await eventually(() => goals(page), all.slice(0, 50));
  await button(page, "Show more").click();
  await eventually(() => goals(page), all);
  assert.equal(await button(page, "Show more").count(), 0);
});

test("a run starts with all that the form was given", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/runs");
  await page.getByRole("link", { name: "New run" }).click();
  await field(page, "Profile").selectOption("greeter");
  await field(page, "customer").fill("Ada");
  await field(page, "Goal").fill("Greet her.\nBe brief.");
  await button(page, "Add text").click();
  await field(page, "Name").fill("tone");
  await field(page, "Text").fill("Warm");
  await attach(page, "Add files", {
    "2027 notes (final).txt": "Grüße\n",
    "order.json": '{"id": 9007199254740993}',
    "lines.jsonl": '{"n": 1}\n\n{"n": 2}\n',
    "sales.csv": "city,sold\nOslo,3\n",
    "dot.png": PNG,
  });
  await page.getByText("More settings").click();
  await field(page, "Checks").fill("true\n\ntest -f README.md\n");
  await field(page, "Labels").fill("team=red, note=a, b");
  await field(page, "Most that it may cost").fill("$2.50");
  await assertAccessible(page);
  await button(page, "Start").click();

  const id = await started(page);
  const { profile, assignment, variables, labels, budget } = await spawnedOf(client, id);
  assert.deepEqual(
    [profile, assignment?.goal, assignment?.checks.map(({ command }) => command), budget?.maxCostMicroUsd],
    ["greeter", "Greet her.\nBe brief.", ["true", "test -f README.md"], 2_500_000n],
  );
  assert.deepEqual({ ...variables, ...labels }, { customer: "Ada", team: "red", note: "a, b" });
  assert.equal(await client.getValue(id, "tone"), "Warm");
  assert.equal(await client.getValue(id, "2027_notes_final"), "Grüße\n");
  assert.deepEqual(await client.getValue(id, "order"), { id: 9007199254740993n });
  assert.deepEqual(await client.getValue(id, "lines"), [{ n: 1 }, { n: 2 }]);
  assert.ok((await client.getValue(id, "sales")) instanceof TableFile);
  const image = await client.getValue(id, "dot");
  assert.ok(image instanceof Media && PNG.equals(image.data));
});

test("files as people save them give the same inputs as clean ones", async (t) => {
  const { page, client } = await start(t, DESK);
  const [text, table] = ["Grüße\r\naus Köln\r\n", "city,sold\r\nKöln,3\r\n"];
  await page.goto("#/runs/new");
  await field(page, "Goal").fill("Read.");
  await attach(page, "Add files", {
    "marked.txt": BOM + text,
    "wide.TXT": Buffer.from(BOM + text, "utf16le"),
    "big.txt": Buffer.from(BOM + text, "utf16le").swap16(),
    "order.JSON": Buffer.from(`${BOM}{"city":\r\n"Köln"}\r\n`, "utf16le"),
    "lines.JSONL": `${BOM}1\r\n2\r\n`,
    "a.CSV": BOM + table,
    "b.csv": Buffer.from(BOM + table, "utf16le"),
    "dot.PNG": PNG,
  });
  await button(page, "Start").click();
  const id = await started(page);
  for (const key of ["marked", "wide", "big"]) assert.equal(await client.getValue(id, key), "Grüße\naus Köln\n", key);
  assert.deepEqual(await client.getValue(id, "order"), { city: "Köln" });
  assert.deepEqual(await client.getValue(id, "lines"), [1, 2]);
  for (const key of ["a", "b"]) {
    const { columns, rows } = await client.getTable(id, key);
    assert.deepEqual([...columns.map(({ name }) => name), ...(rows[0]?.cells ?? [])], ["city", "sold", "Köln", "3"]);
  }
  assert.ok((await client.getValue(id, "dot")) instanceof Media);
});

test("a file that cannot be used is named with the cause, and no run starts", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/runs/new");
  await field(page, "Goal").fill("Read.");
  for (const [name, content, words] of [
    ["old.txt", Buffer.from("Hello\nGrüße\n", "latin1"), /old\.txt: line 2 is not UTF-8/],
    ["bare.txt", Buffer.from("Hello\n", "utf16le"), /bare\.txt: .*UTF-16/],
    ["sales.csv", Buffer.from("city\nKöln\n", "latin1"), /sales.*line 2 is not UTF-8/],
    ["cut.json", '{"id": ', /cut\.json: .*JSON/],
    ["rows.jsonl", "1\nnope\n", /rows\.jsonl: line 2 is no JSON/],
    ["book.xls", "x", /book\.xls: save this spreadsheet as/],
    ["photo.png", "No image.", /photo.*(image|PNG)/i],
  ] as const) {
    await attach(page, "Add files", { [name]: content });
    await button(page, "Start").click();
    const alert = page.getByRole("alert").filter({ hasText: name.replace(/\..*/, "") });
    assert.match(await alert.innerText(), words);
    await page.getByRole("button", { name: "Remove the input" }).click();
  }
  assert.deepEqual(await toArray(client.listRuns()), []);
});

test("a refused run keeps what was typed, and a double click then starts one run", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/runs/new?profile=greeter");
  await field(page, "Goal").fill("Greet her.");
  await attach(page, "Add files", { "notes.txt": "Kept." });
  await page.getByText("More settings").click();
  await field(page, "Most that it may cost").fill("1,500");
  await button(page, "Start").click();
  await page.getByRole("alert").getByText("“1,500” is no amount of dollars").waitFor();
  await field(page, "Most that it may cost").fill("1,50");
  await button(page, "Start").click();
  await page.getByRole("alert").getByText("customer").waitFor();
  await assertAccessible(page);

  await field(page, "customer").fill("Ada");
  await button(page, "Start").dblclick();
  const id = await started(page);
  await page.getByText("Welcome.").first().waitFor();
  assert.deepEqual(
    (await toArray(client.listRuns())).map(({ goal }) => goal),
    ["Greet her."],
  );
  assert.equal(await client.getValue(id, "notes"), "Kept.");
  assert.equal((await spawnedOf(client, id)).budget?.maxCostMicroUsd, 1_500_000n);
});
