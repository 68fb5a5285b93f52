import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";
import { type Client, proto } from "tenter";

import { assertAccessible, start } from "./support/console.js";
import {
  ASK,
  begin,
  button,
  DESK,
  eventually,
  field,
  logged,
  screenLink,
  slowDoubleClick,
  toArray,
  WRITE,
} from "./support/desk.js";

/** A config in which the root's grandchild makes these calls. */
function deep(...calls: object[]) {
  const delegate = (agent: string) => [{ name: "delegate", arguments: { agent, goal: "Do it." } }];
  return {
    ...DESK,
    fabric: { ...DESK.fabric, root: "lead" },
    agents: {
      lead: { kind: "supervisor", backend: "tools", sub_agents: ["team"] },
      team: { kind: "supervisor", backend: "tools", sub_agents: ["helper"] },
      helper: DESK.agents.helper,
    },
    replies: [
      { path: "lead", turn: 1, tool_calls: delegate("team") },
      { path: "lead/team", turn: 1, tool_calls: delegate("helper") },
      { path: "lead/team/helper", turn: 1, tool_calls: calls },
      { path: "**", text: "Done." },
    ],
  };
}

function card(page: Page, goal: string) {
  return page.getByRole("article").filter({ has: page.getByRole("heading", { name: goal }) });
}

async function patchOf(client: Client, runId: string): Promise<string> {
  await client.watch(runId).result();
  return Buffer.from(await client.getChange(runId)).toString();
}

test("a grandchild's approval arrives live, is counted, and runs once it is allowed", async (t) => {
  const { page, client } = await start(t, deep(WRITE));
  await page.goto("#/inbox");
  await page.getByText("Nothing waits for you").waitFor();
  await assertAccessible(page);

  const id = await begin(client, "Take a note.");
  const waiting = card(page, "Take a note.");
  await button(waiting, "Allow").waitFor();
  assert.match(await waiting.innerText(), /lead\/team\/helper[^]*write_file[^]*path\s+note\.txt/);
  assert.match(await waiting.innerText(), /content\s+Noted\./);
  assert.match(
    (await waiting.getByRole("link").getAttribute("href")) ?? "",
    RegExp(`^#/runs/${id}\\?thread=\\d+&event=`),
  );
  assert.equal(await screenLink(page, "Inbox").textContent(), "Inbox1");
  await assertAccessible(page);

  await button(waiting, "Allow").click();
  await page.getByText("Nothing waits for you").waitFor();
  assert.equal(await screenLink(page, "Inbox").textContent(), "Inbox");
  const [settled] = await logged(client, id, "approvalSettled");
  assert.deepEqual([settled?.kind.value.decision, settled?.kind.value.arguments], [proto.Decision.ALLOW, ""]);
});

test("a grandchild's question is answered by an option or by any text", async (t) => {
  const { page, client } = await start(t, deep(ASK));
  const ids = [await begin(client, "First."), await begin(client, "Second.")];
  await page.goto("#/usage");
  await eventually(() => screenLink(page, "Inbox").textContent(), "Inbox2");
  await screenLink(page, "Inbox").click();
  await field(card(page, "Second."), "Your answer").fill("Green,\nor teal.");
  await assertAccessible(page);
  await button(card(page, "First."), "Blue").click();
  await card(page, "First.").waitFor({ state: "detached" });
  await field(page, "Your answer").press("Enter");
  await page.getByText("Nothing waits for you").waitFor();
  const answers = await Promise.all(ids.map((id) => logged(client, id, "questionSettled")));
  assert.deepEqual(
    answers.flat().map(({ kind }) => kind.value.text),
    ["Blue", "Green,\nor teal."],
  );
});

test("long arguments are shown to their last character", async (t) => {
  const contents = [20, 300].map((kib) => `${"A line of text.\n".repeat(kib * 64)}The end of ${kib}.`);
  const replies = contents.map((content, index) => ({
    path: "helper",
    when: `file ${index}`,
    turn: 1,
    tool_calls: [{ name: "write_file", arguments: { path: "long.txt", content } }],
  }));
  const { page, client } = await start(t, { ...DESK, replies: [...replies, ...DESK.replies] });
  await page.goto("#/inbox");
  for (const [index, content] of contents.entries()) {
    const id = await begin(client, `File ${index}`);
    const waiting = card(page, `File ${index}`);
    await button(waiting, "Allow").waitFor();
    assert.ok((await waiting.getByRole("definition").allTextContents()).includes(content));
    if (index === 0) await assertAccessible(page);
    await button(waiting, "Allow").click();
    assert.match(await patchOf(client, id), /\+The end of/);
  }
});

test("edited arguments replace the model's, and those that cannot are refused with the edit kept", async (t) => {
  const { page, client } = await start(t, DESK);
  const id = await begin(client, "Write.");
  await page.goto("#/inbox");
  await button(page, "Edit").click();
  await field(page, "path").fill("other.txt");
  await button(page, "As JSON").click();
  assert.deepEqual(JSON.parse(await field(page, "Arguments").inputValue()), { ...WRITE.arguments, path: "other.txt" });
  for (const [text, words] of [
    ['{"path": ', "no JSON"],
    ["[]", "must be a JSON object"],
    ['{"path": "other.txt"}', "content"],
  ] as const) {
    await field(page, "Arguments").fill(text);
    await button(page, "Allow as edited").click();
    await page.getByRole("alert").getByText(words).waitFor();
    assert.equal(await field(page, "Arguments").inputValue(), text);
  }
  await assertAccessible(page);
  assert.equal((await toArray(client.listPending())).length, 1);

  await field(page, "Arguments").fill('{"path": "other.txt", "content": "Edited.\\n"}');
  await button(page, "Allow as edited").click();
  const patch = await patchOf(client, id);
  assert.match(patch, /b\/other\.txt[^]*\+Edited\./);
  assert.doesNotMatch(patch, /note\.txt/);
});

test("a denied call does not run, and the model is told the reason", async (t) => {
  const { page, client } = await start(t, DESK);
  const id = await begin(client, "Write.");
  await page.goto("#/inbox");
  await field(page, "Reason").fill("Not in that file.");
  await button(page, "Deny").click();
  const last = (await logged(client, id, "llmCall")).at(-1) ?? assert.fail();
  assert.match(JSON.stringify(await client.getPrompt(id, last.seq)), /Not in that file\./);
  assert.equal((await client.watch(id).result()).change, undefined);
});

test("what somebody else settles leaves the inbox, and what is being typed stays", async (t) => {
  const { page, client } = await start(t, DESK);
  await begin(client, "Write.");
  await begin(client, "Ask.");
  await page.goto("#/inbox");
  await field(page, "Your answer").fill("Half an ans");
  await button(page, "Allow").waitFor();
  for await (const { kind } of client.listPending())
    if (kind.case === "approval") await client.deny(kind.value.approvalId);
  await card(page, "Write.").waitFor({ state: "detached" });
  assert.equal(await screenLink(page, "Inbox").textContent(), "Inbox1");
  assert.equal(await field(page, "Your answer").inputValue(), "Half an ans");
});

test("who allows a call that somebody else has just denied is told so", async (t) => {
  const { page, client } = await start(t, DESK);
  const id = await begin(client, "Write.");
  let isBehind = false;
  await page.route("**/ListPending", async (route) => {
    const response = await route.fetch().catch(() => undefined);
    if (response && !isBehind) await route.fulfill({ response });
  });
  await page.goto("#/inbox");
  await button(page, "Allow").waitFor();
  isBehind = true;
  for await (const { kind } of client.listPending())
    if (kind.case === "approval") await client.deny(kind.value.approvalId);
  await button(page, "Allow").click();
  assert.match(await page.getByRole("alert").innerText(), /denied|settled/i);
  assert.equal((await client.watch(id).result()).change, undefined);
});

test("a double click on Allow does not also allow the call that moves into its place", async (t) => {
  const { page, client } = await start(t, DESK);
  await begin(client, "Write one.");
  await begin(client, "Write two.");
  await page.goto("#/inbox");
  await eventually(() => button(page, "Allow").count(), 2);
  let sent = 0;
  page.on("request", (request) => (sent += Number(request.url().endsWith("/Approve"))));
  await slowDoubleClick(button(page, "Allow").first(), () => eventually(() => button(page, "Allow").count(), 1));
  // Whatever the click has sent is on its way before this run can be shown.
  await begin(client, "Ask.");
  await field(page, "Your answer").waitFor();
  assert.equal(sent, 1);
});
