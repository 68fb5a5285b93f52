import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test, type TestContext } from "node:test";

import type { Locator, Page } from "playwright-core";
import { Media, TableFile } from "tenter";

import { startModel } from "../../typescript/tests/support/model.js";
import { PNG } from "../../typescript/tests/support/pictures.js";
import { assertAccessible, start } from "./support/console.js";
import { assertFitsWidth, attach, begin, button, DESK, field } from "./support/desk.js";

const LONG_WORD = "W".repeat(400);
const REVERSE = "\u202e";
/** Short enough for a label, and with no slash, so that it can be a file's name. */
const NAME = `<img src=x onerror=alert(1) class=planted>${REVERSE}gpj.${"W".repeat(120)}`;
const SHOWN_NAME = NAME.replace(REVERSE, "⟨U+202E⟩");
const SCRIPT = "<script class=planted>alert(1)</script>";
const PLANTED = ".planted, main :is(script, style, iframe, img:not([src^='blob:']), a:not([href^='#/']))";

/** Text whose every address leads to a listener that must never be asked, and a check of what a page makes of it. */
async function hostile(t: TestContext) {
  const effects: string[] = [];
  const listener = createServer((_, response) => response.end()).on("connection", () => effects.push("a connection"));
  await once(listener.listen(0, "127.0.0.1"), "listening");
  t.after(() => listener.close().closeAllConnections());
  const url = `http://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  const pieces = [
    `See ${SCRIPT}`,
    `<img class=planted src="${url}/img" onerror="alert(2)">`,
    `![image](${url}/markdown) [link](${url}/link) [run](javascript:alert(3)) <${url}/auto>`,
    `<iframe class=planted src="${url}/frame"></iframe><style>@import "${url}/css";</style>`,
    `${REVERSE}desrever`,
    LONG_WORD,
  ];
  const watch = (page: Page) =>
    page.on("dialog", (dialog) => {
      effects.push(`the dialog ${dialog.message()}`);
      void dialog.dismiss();
    });
  /** Waits for `shown` in `place`, and checks the whole page on a desk and on a phone. */
  const assertInert = async (place: Locator, shown = pieces.slice(0, 4)) => {
    const page = place.page();
    for (const piece of shown) await place.filter({ hasText: piece }).first().waitFor();
    assert.equal(await page.locator(PLANTED).count(), 0);
    for (const width of [375, 1280]) {
      await page.setViewportSize({ width, height: 800 });
      await assertFitsWidth(page);
    }
    assert.deepEqual(effects, []);
  };
  return { text: pieces.join(" "), watch, assertInert };
}

test("a goal, a label and an answer are only text, wherever they are shown", async (t) => {
  const { text, watch, assertInert } = await hostile(t);
  const answer = `${text}\n\n# ${text}\n\n| a |\n|---|\n| ${text} |\n\n- \`${LONG_WORD}\`\n\n${SCRIPT}`;
  const fabric = { ...DESK.fabric, usage: { labels: ["tag"] }, quotas: [{ per: "label.tag", max_live_runs: 9 }] };
  const { page, client } = await start(t, { ...DESK, fabric, replies: [{ path: "**", text: answer }] });
  watch(page);
  const labels = { tag: NAME };
  const { runId } = await client.run(text, { labels, conversationId: "c" });
  const other = await client.run("Plain.");

  await page.goto("#/runs");
  await assertInert(page.getByRole("row"), [SCRIPT, SHOWN_NAME]);
  await assertAccessible(page);
  await page.goto("#/usage?by=label.tag");
  await assertInert(page.getByRole("table", { name: "By tag" }), [SHOWN_NAME]);
  await page.goto("#/chat/c");
  await assertInert(page.getByRole("cell"));
  await assertInert(page.getByRole("navigation", { name: "Chats" }), [SCRIPT]);
  await assertAccessible(page);
  await page.goto(`#/runs/${runId}`);
  await assertInert(page.getByRole("region", { name: "Thread", exact: true }).getByRole("cell"));
  await page.getByRole("link", { name: "Prompt" }).click();
  await assertInert(page.getByRole("dialog"));
  await page.goto(`#/runs/${runId}?tab=values`);
  await assertInert(page.getByRole("region", { name: "Values" }));
  await page.goto(`#/runs/${runId}?q=script`);
  await assertInert(page.getByRole("region", { name: "Matches" }), [SCRIPT]);
  await page.goto(`#/compare/${other.runId}`);
  await assertInert(page.getByRole("row"), [SCRIPT]);
  await page.goto(`#/compare/${other.runId}/${runId}`);
  await assertInert(page.locator(".diff"), [SCRIPT]);
});

test("an answer is only text while it is being written", async (t) => {
  const { text, watch, assertInert } = await hostile(t);
  const model = await startModel(t);
  const project = { agents: { helper: { kind: "llm" } } };
  const { page, client } = await start(t, project, ["--llm-url", model.url, "--model", "any"]);
  watch(page);
  const id = await begin(client, "Hello.", { conversationId: "c" });
  const call = await model.nextCall();
  await page.goto("#/chat/c");
  await page.getByText("helper is writing").waitFor();
  call.say(text);
  await assertInert(page.getByRole("article", { name: "Turn" }));
  await page.goto(`#/runs/${id}`);
  await assertInert(page.getByRole("region", { name: "Thread", exact: true }));
});

test("a question, its options, a tool's arguments and output, and a diff are only text", async (t) => {
  const { text, watch, assertInert } = await hostile(t);
  const calls = [
    { name: "ask_user", arguments: { question: text, options: [SCRIPT, NAME] } },
    { name: "write_file", arguments: { path: NAME, content: text } },
    { name: "read_file", arguments: { path: NAME } },
  ];
  const { page, client } = await start(t, {
    ...DESK,
    agents: { helper: { kind: "llm", use: ["write_file", "read_file"] } },
    replies: [
      ...calls.map((call, index) => ({ path: "helper", turn: index + 1, tool_calls: [call] })),
      { path: "**", text: "Done." },
    ],
  });
  watch(page);
  const id = await begin(client, NAME, { conversationId: "c", labels: { tag: NAME } });
  const everywhere = async (check: () => Promise<void>) => {
    for (const [address, landmark] of [
      [`#/runs/${id}`, page.getByRole("region", { name: "Thread", exact: true })],
      ["#/chat/c", page.getByRole("article", { name: "Turn" })],
      ["#/inbox", page.getByRole("heading", { name: "Inbox" })],
    ] as const) {
      await page.goto(address);
      await landmark.waitFor();
      await check();
    }
  };
  await everywhere(() => assertInert(page.getByRole("group", { name: "Question" })));
  await assertAccessible(page);
  await button(page, SCRIPT).click();
  await everywhere(() => assertInert(page.getByRole("group", { name: "Approval" }).filter({ hasText: SHOWN_NAME })));
  await button(page, "Allow").click();
  await client.watch(id).result();

  await page.goto(`#/runs/${id}`);
  await page.getByRole("button", { name: "read_file" }).click();
  await assertInert(page.locator(".part").filter({ hasText: "Output" }));
  await page.getByRole("link", { name: "Change", exact: true }).click();
  await assertInert(page.locator(".diff"));
  await assertInert(page.locator(".diff"), [SHOWN_NAME]);
});

test("a table's cells and a file's name are only text", async (t) => {
  const { text, watch, assertInert } = await hostile(t);
  const { page, client } = await start(t, DESK);
  watch(page);
  const cell = `"${text.replaceAll('"', '""')}"`;
  const sheet = new TableFile("csv", Buffer.from(`${NAME},n\n${cell},1\nplain,2\n`));
  const inputs = { sheet, picture: new Media(PNG, `${NAME.replace(REVERSE, "")}.png`) };
  const { runId } = await client.run("Look.", { inputs, conversationId: "c" });
  for (const address of ["#/chat/c", `#/runs/${runId}?tab=values`]) {
    await page.goto(address);
    await page.getByRole("region", { name: address.includes("chat") ? "Messages" : "Values" }).waitFor();
    await page.locator("summary", { hasText: "sheet" }).click();
    if (!address.includes("chat")) await page.locator("summary", { hasText: "picture" }).click();
    await page.getByRole("img", { name: "The image <img" }).waitFor();
    await assertInert(page.getByRole("cell"));
  }
  await assertAccessible(page);

  for (const [address, label] of [
    ["#/runs/new", "Add files"],
    ["#/chat", "Attach"],
  ] as const) {
    await page.goto(address);
    await attach(page, label, { [`${NAME}.json`]: "{" });
    await assertInert(page.getByRole("main"), [SHOWN_NAME]);
  }
  await field(page, "Message").fill("Read.");
  await button(page, "Send").click();
  await assertInert(page.getByRole("alert"), [SHOWN_NAME]);
});
