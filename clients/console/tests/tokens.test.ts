import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import type { Page } from "playwright-core";

import { tempDir } from "../../typescript/tests/support/process.js";
import { assertAccessible, start } from "./support/console.js";
import { begin, button, DESK, eventually, field, logged, screenLink, toArray, until } from "./support/desk.js";

const TOKENS = {
  caller: { principal: "ada", may: ["call"] },
  user: { principal: "ada", may: ["converse"], workspaces: ["notes"] },
  approver: { principal: "oncall", may: ["approve", "see_all"] },
  reader: { principal: "finance", may: ["see_all"] },
  stranger: { principal: "bob", may: ["call"] },
  boss: { principal: "boss", may: ["call", "control_all"] },
  worker: { principal: "pool", may: ["attach"] },
};

function secret(name: string): string {
  return `${name}-0123456789abcdef`;
}

async function startWithTokens(t: TestContext) {
  const file = join(tempDir(), "tokens.yaml");
  const write = (entries: Record<string, object>) => {
    const tokens = Object.entries(entries).map(([name, entry]) => ({ ...entry, token: secret(name) }));
    writeFileSync(file, JSON.stringify({ tokens }));
  };
  write(TOKENS);
  const started = await start(t, DESK, ["--tokens", file]);
  const reload = async (entries: Record<string, object>) => {
    const from = started.server.log.length;
    write(entries);
    started.server.hangUp();
    await until(() => started.server.log.includes("reloaded", from));
  };
  return { ...started, client: started.server.client(secret("caller")), reload };
}

async function signIn(page: Page, name: string): Promise<void> {
  await field(page, "Token").fill(secret(name));
  await button(page, "Sign in").click();
  await button(page, "Sign out").waitFor();
}

test("the console asks for a token, refuses a wrong one, and puts none in an address", async (t) => {
  const { page, profile, client } = await startWithTokens(t);
  await client.run("Private.");
  const addresses: string[] = [];
  profile.on("request", (request) => addresses.push(request.url()));
  page.on("framenavigated", (frame) => addresses.push(frame.url()));
  await page.goto("#/runs?outcome=ok");
  await page.getByText("This server needs a token.").waitFor();
  // The second is as a word processor leaves it, and no header can hold it.
  for (const wrong of [secret("wrong"), `“${secret("wrong")}”`]) {
    await page.reload();
    await field(page, "Token").fill(wrong);
    await page.keyboard.press("Enter");
    assert.match(await page.getByRole("alert").innerText(), /token/i);
  }
  await assertAccessible(page);

  await field(page, "Token").fill(` Bearer ${secret("caller")} `);
  await page.keyboard.press("Enter");
  await page.getByRole("link", { name: "Private." }).waitFor();
  assert.equal(new URL(page.url()).hash, "#/runs?outcome=ok");
  assert.doesNotMatch(addresses.join() + (await page.content()), /0123456789abcdef/);
  assert.deepEqual(await profile.cookies(), []);
});

test("a token is kept for the tab, or on request for the browser, until Sign out", async (t) => {
  const { page, profile } = await startWithTokens(t);
  await page.goto("#/runs");
  await signIn(page, "caller");
  await page.reload();
  await page.getByText("No runs yet").waitFor();

  const other = await profile.newPage();
  await other.goto("#/runs");
  await field(other, "Remember it in this browser").check();
  await signIn(other, "stranger");
  const third = await profile.newPage();
  await third.goto("#/runs");
  await third.getByRole("banner").getByText("bob").waitFor();
  await button(third, "Sign out").click();
  await third.getByText("This server needs a token.").waitFor();
  assert.equal(await third.evaluate("JSON.stringify([localStorage, sessionStorage]).includes('0123456789')"), false);
});

test("each right is offered only what it may do", async (t) => {
  const { page, client } = await startWithTokens(t);
  const asking = await begin(client, "Ask.");
  const writing = await begin(client, "Write.");
  await until(async () => (await toArray(client.listPending())).length === 2);
  const offered = async (...names: string[]) => {
    const controls = page.locator("a, summary, button:enabled");
    const texts = (await controls.allTextContents()).map((text) => text.trim());
    return names.filter((name) => texts.includes(name));
  };
  const expected = {
    caller: ["Chat", "New run", "Answer", "Red", "Cancel run", "Rerun", "Prompt", "More settings"],
    user: ["Chat", "New run", "Answer", "Red", "Cancel run"],
    reader: ["Prompt"],
    boss: ["Chat", "New run", "Answer", "Red", "Cancel run", "Rerun", "Prompt", "More settings"],
    approver: ["Allow", "Deny", "Prompt"],
  };
  await page.goto("#/runs");
  for (const [name, controls] of Object.entries(expected)) {
    await signIn(page, name);
    await page.goto("#/runs");
    await page.getByRole("link", { name: "Ask." }).waitFor();
    const found = await offered("Chat", "New run");
    assert.equal(await field(page, "Principal").count(), name === "caller" || name === "user" ? 0 : 1, name);
    await screenLink(page, "Inbox").click();
    await page.getByText("note.txt").waitFor();
    found.push(...(await offered("Allow", "Deny", "Answer", "Red")));
    if (name === "reader") await assertAccessible(page);
    await page.goto(`#/runs/${asking}`);
    await page.getByRole("region", { name: "Thread", exact: true }).getByRole("group", { name: "Question" }).waitFor();
    found.push(...(await offered("Cancel run", "Rerun", "Prompt")));
    await page.goto("#/runs/new");
    await field(page, "Goal").or(page.getByText("Your token may start no run")).waitFor();
    found.push(...(await offered("More settings")));
    assert.deepEqual(found, controls, name);
    await screenLink(page, "Usage").click();
    await page.getByRole("heading", { name: "Quotas" }).waitFor();
    if (name !== "approver") await button(page, "Sign out").click();
  }
  await screenLink(page, "Inbox").click();
  await button(page, "Allow").click();
  assert.match((await logged(client, writing, "approvalSettled"))[0]?.kind.value.approver ?? "", /^oncall/);
});

test("a worker's token is shown nothing, and a caller's nothing of another principal's", async (t) => {
  const { page, client } = await startWithTokens(t);
  const id = await begin(client, "Ask.");
  await page.goto("#/runs");
  await signIn(page, "worker");
  await page.getByText("This token may not read runs").waitFor();
  assert.equal(await page.getByRole("navigation").getByRole("link").count(), 0);
  await assertAccessible(page);
  await button(page, "Sign out").click();

  await signIn(page, "stranger");
  await page.getByText("No runs yet").waitFor();
  await screenLink(page, "Inbox").click();
  await page.getByText("Nothing waits for you").waitFor();
  await page.goto(`#/runs/${id}`);
  await page.getByRole("alert").waitFor();
});

test("a token that may only converse can chat, answer and regenerate", async (t) => {
  const { page, client } = await startWithTokens(t);
  await page.goto("#/chat");
  await signIn(page, "user");
  await field(page, "Message").fill("Ask me.");
  await button(page, "Send").click();
  await button(page, "Red").click();
  await button(page, "Regenerate").click();
  await button(page, "Blue").click();
  await button(page, "Regenerate").waitFor();
  await field(page, "Message").fill("Thanks.");
  await button(page, "Send").click();
  await eventually(() => button(page, "Regenerate").count(), 2);
  assert.equal((await toArray(client.listRuns())).length, 3);
  assert.deepEqual(await page.getByRole("alert").allInnerTexts(), []);
});

test("a revoked token leads to the prompt, and what was typed is there after it", async (t) => {
  const { page, client, reload } = await startWithTokens(t);
  await begin(client, "Ask.");
  await client.run("Hello.", { conversationId: "c" });
  await page.goto("#/runs");
  await signIn(page, "caller");
  const kept: Record<string, string> = {};
  const places = { "#/runs/new": "Goal", "#/inbox": "Your answer", "#/chat/c": "Message" };
  for (const [index, [address, label]] of Object.entries(places).entries()) {
    await page.goto(address);
    await field(page, label).fill("Half a thou");
    await reload({ [`next${index}`]: TOKENS.caller });
    await page.getByText("The server no longer takes your token.").waitFor();
    assert.equal(await field(page, label).isVisible(), false);
    if (index === 0) await assertAccessible(page);
    await signIn(page, `next${index}`);
    await eventually(() => page.getByRole("alert").allInnerTexts(), []);
    kept[label] = await field(page, label).inputValue();
  }
  assert.deepEqual(kept, { Goal: "Half a thou", "Your answer": "Half a thou", Message: "Half a thou" });
  await button(page, "Send").click();
  await eventually(() => button(page, "Regenerate").count(), 2);
});

test("who signs in as another principal is not shown what the last one typed", async (t) => {
  const { page, reload } = await startWithTokens(t);
  await page.goto("#/chat");
  await signIn(page, "caller");
  await field(page, "Message").fill("Private.");
  await reload({ stranger: TOKENS.stranger });
  await signIn(page, "stranger");
  assert.equal(await field(page, "Message").inputValue(), "");
});
