// The views of a thread beside its transcript.
import assert from "node:assert/strict";
import { test } from "node:test";

import { Media, Sandbox, TableFile } from "tenter";

import { ofKind } from "../../typescript/tests/support/helpers.js";
import { PNG } from "../../typescript/tests/support/pictures.js";
import { assertAccessible, start } from "./support/console.js";
import { markdown } from "./support/project.js";
import { call, delegate, entry, eventually, logOf, NEVER, openTab, row, section } from "./support/run-page.js";
import { transcript } from "./support/run-page.js";

const TEAM = {
  fabric: {
    root: "lead",
    llm: { model: "main", models: { main: { name: "priced", prices: { input: 30, output: 150 } } } },
    workspaces: { app: { path: "app" } },
    budget: { max_llm_calls: 40 },
  },
  agents: {
    lead: { kind: "supervisor", backend: "tools", sub_agents: ["fixer"] },
    fixer: { kind: "llm", tools: ["write_file"], budget: { max_llm_calls: 9 } },
  },
  files: { "app/retries.txt": "1\n" },
  replies: [
    { path: "lead", turn: 1, tool_calls: [delegate("fixer", `Fix ${"a_long_name/".repeat(30)}`)] },
    { path: "**/@review", json: { verdict: "approve", reasons: "Three is right." } },
    { path: "**/fixer", turn: 1, tool_calls: [call("write_file", { path: "retries.txt", content: "2\n" })] },
    { path: "fixer", turn: 3, tool_calls: [call("write_file", { path: "retries.txt", content: "3\n" })] },
    { path: "**", text: `Done: ${"x".repeat(200)}` },
  ],
};

test("Budget shows what the server counts, against each limit that binds the thread", async (t) => {
  const { page, client } = await start(t, TEAM);
  const { runId } = await client.run("Fix it", { review: true });
  const { threads } = await client.getRun(runId);
  await page.goto(`#/runs/${runId}?tab=budget`);
  await row(page, "lead", "OK").waitFor();
  for (const [index, name, title, limit] of [
    [0, "lead", "This thread and all below it", 40],
    [1, "fixer", "This thread", 9],
  ] as const) {
    await row(page, name).click();
    const text = await section(page, title).innerText();
    const figure = (label: string) =>
      Number(new RegExp(`^${label}\\s+\\$?([\\d,.]+)`, "m").exec(text)?.[1]?.replaceAll(",", ""));
    const usage = threads[index]?.result?.usage ?? assert.fail();
    assert.deepEqual(
      ["Input tokens", "Output tokens", "Tokens", "Model calls", "Threads", "Delegations"].map(figure),
      [usage.inputTokens, usage.outputTokens, usage.inputTokens + usage.outputTokens]
        .map(Number)
        .concat(usage.llmCalls, usage.agentRuns, usage.delegations),
    );
    assert.ok(usage.costMicroUsd > 0 && Math.abs(figure("Cost") * 1e6 - Number(usage.costMicroUsd)) <= 51, text);
    assert.match(text, new RegExp(`Model calls\\s+\\d+ of ${limit}`));
    await assertAccessible(page);
  }
  assert.match(await section(page, "Within the budget of lead").innerText(), /Model calls\s+\d+ of 40/);
});

test("Policy shows each layer, and follows a SetPolicy on a thread above", async (t) => {
  const replies = [...TEAM.replies.slice(0, 1), { path: "**", ...NEVER }];
  const { page, client } = await start(t, { ...TEAM, replies });
  const run = await client.spawn("Fix it", { policy: { ask: ["shell"] } });
  await page.goto(`#/runs/${run.id}?thread=1&tab=policy`);
  assert.match(await section(page, "In force").innerText(), /Files\s+May write its copy\s+Network\s+None/);
  assert.match(await section(page, "The spawn of lead").innerText(), /Asks before\s+shell/);
  assert.match(await section(page, "The profile of lead/fixer").innerText(), /Tools\s+write_file/);

  await client.setPolicy(run.id, { sandbox: Sandbox.READ_ONLY, tools: ["!grep"] });
  assert.match(await section(page, "Set later on lead").innerText(), /Tools\s+!grep\s+Files\s+Read only/);
  assert.match(await section(page, "In force").innerText(), /Files\s+Read only/);
  await assertAccessible(page);

  await client.setPolicy(run.id, null);
  await section(page, "In force").getByText("May write its copy").waitFor();
  assert.equal(await section(page, "Set later on lead").count(), 0);
});

test("Checks shows each round with its output, and leads to the reviewer", async (t) => {
  const { page, client } = await start(t, TEAM);
  const checks = ["echo found $(cat retries.txt); grep -q 3 retries.txt"];
  const { runId, ok } = await client.run("Retry three times", { profile: "fixer", checks, review: true });
  assert.ok(ok);
  await page.goto(`#/runs/${runId}`);
  await openTab(page, "Checks");
  const [failed, passed] = [section(page, "Round 1: Verification failed"), section(page, "Round 2: Verified")];
  assert.match(await failed.innerText(), /Exit 1[^]*It failed before the change too\.\s+found 2/);
  assert.match(await passed.innerText(), /Review approved[^]*Three is right\.[^]*Passed[^]*found 3/);
  await assertAccessible(page);

  await passed.getByRole("link", { name: "The reviewer’s transcript" }).click();
  await page.getByRole("heading", { name: "fixer/@review" }).waitFor();
  await entry(page, "Ended: OK").waitFor();
});

test("Values shows the output, and each input as the server read it", async (t) => {
  const { page, client } = await start(t, { ...TEAM, replies: [{ path: "**", text: "Sales **rose**." }] });
  const csv = `shop;amount\n${Array.from({ length: 130 }, (_, index) => `s${index};${index},5\n`).join("")}`;
  const inputs = {
    sales: new TableFile("csv", Buffer.from(csv)),
    logo: new Media(PNG, "logo.png"),
    order: { id: 12345678901234567890n },
  };
  const { runId } = await client.run("Sum up", { profile: "fixer", inputs });
  await page.goto(`#/runs/${runId}`);
  const values = await openTab(page, "Values");
  await section(page, "Output").getByText("Sales rose.").waitFor();
  for (const name of Object.keys(inputs)) await values.getByText(name, { exact: true }).click();
  await values.getByRole("img", { name: "The image logo.png" }).waitFor();
  await values.getByText('"id": 12345678901234567890').waitFor();

  await values.getByText("20 of 130 rows, 2 columns").waitFor();
  await values.getByText("read with decimal commas").waitFor();
  await assertAccessible(page);
  const more = values.getByRole("button", { name: "More rows" });
  await more.click();
  await values.getByText("100 of 130 rows").waitFor();
  await more.click();
  await more.waitFor({ state: "hidden" });
  const { kind } = ofKind(await logOf(client, runId), "spawned")[0]?.kind.value.inputs.sales ?? assert.fail();
  const table = await client.getTable(runId, kind.case === "reference" ? kind.value.key : assert.fail());
  assert.deepEqual(table.rows[1]?.cells, ["s1", "1.5"]);
  assert.deepEqual(await values.getByRole("columnheader").allTextContents(), ["shop", "amount"]);
  assert.deepEqual(
    await values.locator("td").allTextContents(),
    table.rows.flatMap(({ cells }) => cells),
  );
});

test("a pipeline's steps show their parameters, results and failures", async (t) => {
  const skill = (name: string, more: object, body = "") => ({
    [`skills/${name}/SKILL.md`]: markdown(
      { name, version: "1.0.0", description: "A step.", inputs: { text: { type: "text" } }, ...more },
      body,
    ),
  });
  const steps = [
    { id: "pick", component: "key_sentences", params: { count: 1 } },
    { id: "title", component: "headline", inputs: { text: "pick.extract" } },
  ];
  const { page, client } = await start(t, {
    fabric: { root: "editor", skill_dirs: ["skills"] },
    agents: { editor: { kind: "pipeline", pipeline: "teaser" } },
    replies: [{ path: "**", fail: { status: 400, message: "No headlines today." } }],
    files: {
      ...skill("headline", { runtime: "prompt" }, "## Instructions\nWrite a headline for {inputs.text}"),
      ...skill("teaser", { kind: "pipeline", steps, outputs: { extract: "pick.extract" } }),
    },
  });
  const text = "Checkout was slow on Monday. Checkout orders timed out for an hour. The team fixed checkout.";
  const { runId } = await client.run("Tease", { inputs: { text } });
  await page.goto(`#/runs/${runId}`);
  await page.getByRole("button", { name: "Step pick key_sentences" }).click();
  await entry(page, "Step pick").getByText('"count": 1').waitFor();
  assert.match(await entry(page, "Step pick").innerText(), /Result[^]*checkout/i);
  await entry(page, /Step title.*headline · failed/)
    .getByText("No headlines today.")
    .waitFor();
  await assertAccessible(page);
});

test("each view of a thread survives a reload, and fits a screen of 375 px", async (t) => {
  const { page, client } = await start(t, TEAM, [], { viewport: { width: 375, height: 700 } });
  const { runId } = await client.run(`Fix ${"it_".repeat(60)}`);
  await page.goto(`#/runs/${runId}`);
  await row(page, "fixer").click();
  const views = {
    Change: "The whole change",
    Checks: /verified/i,
    Values: "Done: x",
    Budget: "Within the budget of lead",
    Policy: "In force",
    Transcript: "Ended: OK",
  };
  const overflowing = () =>
    page
      .locator("html, main, .scrolls")
      .evaluateAll((boxes) =>
        boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.getAttribute("class")),
      );
  for (const [name, text] of Object.entries(views)) {
    const view = await openTab(page, name);
    await page.reload();
    await page.getByRole("heading", { name: "lead/fixer", exact: true }).waitFor();
    await view.getByText(text).first().waitFor();
    await eventually(() => page.getByText("Loading…").count(), 0);
    assert.deepEqual(await overflowing(), [], name);
  }
  await transcript(page).getByRole("link", { name: "Link to event" }).last().click();
  await page.reload();
  await page.locator(".entry.linked").getByText("Ended: OK").waitFor();
  await assertAccessible(page);
});
