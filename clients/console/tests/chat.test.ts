import assert from "node:assert/strict";
import { test } from "node:test";

import type { Page } from "playwright-core";
import { type Client, Outcome } from "tenter";

import { PNG } from "../../typescript/tests/support/pictures.js";
import { startModel } from "../../typescript/tests/support/model.js";
import { assertAccessible, start } from "./support/console.js";
import { attach, button, DESK, eventually, field, logged, spawnedOf, toArray } from "./support/desk.js";

function turn(page: Page, text: string) {
  return page.getByRole("article", { name: "Turn" }).filter({ has: page.getByText(text, { exact: true }) });
}

async function send(page: Page, text: string): Promise<void> {
  await field(page, "Message").fill(text);
  await page.keyboard.press("Enter");
  await turn(page, text).waitFor();
}

async function ended(page: Page, text: string): Promise<void> {
  await button(turn(page, text), "Regenerate").waitFor();
}

async function runOf(page: Page, text: string): Promise<string> {
  const link = await turn(page, text).getByRole("link", { name: "Its run" }).getAttribute("href");
  return link?.split("/").at(-1) ?? "";
}

/** The current branch of the open chat, as the server has it. */
async function stored(page: Page, client: Client): Promise<string[]> {
  return (await toArray(client.listMessages(page.url().split("/").at(-1) ?? ""))).map(({ text }) => text);
}

test("an answer shows as it is written, a message sent meanwhile waits, and Stop ends only the one at work", async (t) => {
  const model = await startModel(t);
  const project = { agents: { helper: { kind: "llm" } } };
  const { page, client } = await start(t, project, ["--llm-url", model.url, "--model", "any"]);
  await page.goto("#/chat");
  await page.getByText("No chats yet.").waitFor();
  await assertAccessible(page);
  await send(page, "Tell a story.");
  const first = await model.nextCall();
  first.say("Once upon ");
  await turn(page, "Tell a story.").getByText("Once upon").waitFor();
  await page.reload();
  first.say("a time");
  await turn(page, "Tell a story.").getByText("Once upon a time").waitFor();

  await send(page, "And a joke.");
  await turn(page, "And a joke.").getByText("Queued").waitFor();
  await assertAccessible(page);
  await button(page, "Stop").click();
  await turn(page, "Tell a story.").getByText("Cancelled", { exact: true }).waitFor();
  assert.equal((await client.getRun(await runOf(page, "Tell a story."))).run.outcome, Outcome.CANCELLED);
  await turn(page, "Tell a story.").locator(".prose").waitFor();

  const second = await model.nextCall();
  second.say("Knock **knock**.");
  await turn(page, "And a joke.").getByText("Knock").waitFor();
  second.finish();
  await ended(page, "And a joke.");
  assert.equal(await turn(page, "And a joke.").getByText("Knock knock.").count(), 1);
  assert.equal(await button(page, "Stop").count(), 0);
  assert.equal(await field(page, "Message").inputValue(), "");
});

test("the settings of a new chat hold for later messages, also after a reload", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat");
  await field(page, "Profile").selectOption("greeter");
  await field(page, "customer").fill("Ada");
  await page.getByText("More settings").click();
  await field(page, "Labels").fill("team=red");
  await field(page, "Ask before these tools").fill("shell");
  await field(page, "Most that it may cost").fill("5");
  await field(page, "Model of the root").selectOption("main");
  await field(page, "Read only").check();
  await field(page, "notes").uncheck();
  await send(page, "Hello.");
  await ended(page, "Hello.");
  await page.reload();
  await send(page, "Again.");
  await ended(page, "Again.");
  assert.deepEqual(await stored(page, client), ["Hello.", "Welcome.", "Again.", "Welcome."]);

  const settingsOf = async (text: string) => {
    const { profile, variables, labels, model, budget, policy, assignment } = await spawnedOf(
      client,
      await runOf(page, text),
    );
    return { profile, variables, labels, model, budget, policy, roots: assignment?.workspaceRoots?.names ?? [] };
  };
  const later = await settingsOf("Again.");
  assert.deepEqual(later, await settingsOf("Hello."));
  assert.deepEqual(
    [later.profile, later.variables.customer, later.labels.team, later.model, later.policy?.ask, later.roots],
    ["greeter", "Ada", "red", "main", ["shell"], []],
  );
  assert.equal(later.budget?.maxCostMicroUsd, 5_000_000n);
  await turn(page, "Again.").getByRole("link", { name: "Its run" }).click();
  await page.getByRole("heading", { name: "Again.", level: 1 }).waitFor();
  await page.getByRole("link", { name: "Its chat" }).click();
  await ended(page, "Hello.");
});

test("an edited message takes the place of itself and of all after it", async (t) => {
  const { page, client } = await start(t, DESK);
  for (const text of ["One.", "Two.", "Three."]) await client.run(text, { conversationId: "a/b c" });
  await page.goto("#/chat");
  await page.getByRole("navigation", { name: "Chats" }).getByRole("link", { name: "One." }).click();
  const edit = async (before: string, after: string) => {
    await button(turn(page, before), "Edit").click();
    assert.equal(await field(page, "Your message").inputValue(), before);
    await field(page, "Your message").fill(after);
    if (before === "Two.") await assertAccessible(page);
    await button(page, "Send in its place").click();
    await field(page, "Your message").waitFor({ state: "detached" });
    await ended(page, after);
    return (await toArray(client.listMessages("a/b c"))).map(({ text }) => text);
  };
  assert.deepEqual(await edit("Two.", "Second."), ["One.", "Done.", "Second.", "Done."]);
  assert.deepEqual(await edit("One.", "First."), ["First.", "Done."]);
  assert.equal(await page.getByRole("article", { name: "Turn" }).count(), 1);
});

test("attached files go with their message alone, and Regenerate keeps them", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat");
  await attach(page, "Attach", { "notes.txt": "Kept.", "dot.png": PNG, "wrong.txt": "No.", "sales.csv": "a,b\n1,2\n" });
  await button(page, "wrong.txt").click();
  await send(page, "Look.");
  await ended(page, "Look.");
  await page.getByRole("img", { name: "The image dot.png" }).waitFor();
  await turn(page, "Look.").getByText("Kept.").waitFor();
  await assertAccessible(page);

  const first = await runOf(page, "Look.");
  await button(page, "Regenerate").click();
  await eventually(async () => (await runOf(page, "Look.")) === first, false);
  const again = await runOf(page, "Look.");
  for (const key of ["notes", "dot", "sales"])
    assert.deepEqual(await client.getValue(again, key), await client.getValue(first, key));
  assert.deepEqual(Object.keys((await spawnedOf(client, again)).inputs).sort(), ["dot", "notes", "sales"]);
  await page.getByRole("img", { name: "The image dot.png" }).waitFor();

  // No input may be called `history`, and a chat has no field in which to rename one.
  await attach(page, "Attach", { "history.txt": "Long ago." });
  await send(page, "More.");
  assert.equal(Object.keys((await spawnedOf(client, await runOf(page, "More."))).inputs).length, 1);
  assert.deepEqual((await stored(page, client)).slice(0, 3), ["Look.", "Done.", "More."]);
});

test("a later answer can be regenerated when the root has no tool loop, or the chat began with a history", async (t) => {
  const agents = { ...DESK.agents, relay: { kind: "supervisor", backend: "rules", sub_agents: ["helper"] } };
  const { page, client } = await start(t, { ...DESK, agents });
  const options = { profile: "relay", conversationId: "c" };
  const history = [
    { role: "user" as const, text: "Earlier." },
    { role: "assistant" as const, text: "Quite." },
  ];
  await client.run("One.", { ...options, history });
  await client.run("Two.", options);
  await page.goto("#/chat/c");
  for (const text of ["Two.", "One."]) {
    const before = await runOf(page, text);
    await button(turn(page, text), "Regenerate").click();
    // It would drop the later turn, so it asks first.
    if (text === "One.") await button(page.getByRole("dialog"), "Regenerate").click();
    const outcome = async () => [await page.getByRole("alert").allInnerTexts(), (await runOf(page, text)) !== before];
    await eventually(outcome, [[], true]);
  }
  assert.deepEqual((await stored(page, client)).slice(0, 3), ["Earlier.", "Quite.", "One."]);
});

test("a question and an approval are settled in the chat", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat");
  await send(page, "Ask me.");
  await button(page, "Blue").click();
  await ended(page, "Ask me.");
  await turn(page, "Ask me.").getByText("Which colour?").waitFor();
  const [answered] = await logged(client, await runOf(page, "Ask me."), "questionSettled");
  assert.equal(answered?.kind.value.text, "Blue");

  await send(page, "Write it.");
  await button(page, "Allow").waitFor();
  assert.match(await turn(page, "Ask me.").innerText(), /Which colour\?\s+Blue\s+Done\./);
  await assertAccessible(page);
  await button(page, "Allow").click();
  await page.getByRole("link", { name: "1 file changed" }).click();
  await page.getByRole("region", { name: "Change" }).getByText("Noted.").waitFor();
});

test("after a handoff the other agent answers, and a failure says why", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat?profile=triage");
  for (const text of ["Help.", "Thanks."]) {
    await send(page, text);
    await ended(page, text);
    assert.equal(await turn(page, text).getByText("The helper has taken over.").count(), 1);
  }
  const calls = await logged(client, await runOf(page, "Thanks."), "llmCall");
  assert.deepEqual(
    calls.map(({ path }) => path),
    ["triage/helper"],
  );
  await send(page, "Break.");
  await turn(page, "Break.").getByText("The model refused.").waitFor();
  await turn(page, "Break.").getByText("Failed", { exact: true }).waitFor();
  await assertAccessible(page);
});

test("a chat is deleted only after a question, and not while it is at work", async (t) => {
  const { page, client } = await start(t, DESK);
  await page.goto("#/chat");
  await send(page, "Stall.");
  const address = page.url();
  const dialog = page.getByRole("dialog", { name: "Delete this chat" });
  await button(page, "Delete chat").click();
  await button(dialog, "Delete").click();
  await dialog.getByRole("alert").waitFor();
  await assertAccessible(page);
  await button(dialog, "Back").click();

  await button(page, "Stop").click();
  await ended(page, "Stall.");
  await button(page, "Delete chat").click();
  await button(dialog, "Delete").click();
  await page.getByText("No chats yet.").waitFor();
  assert.deepEqual(await toArray(client.listRuns()), []);
  await page.goto(address);
  await page
    .getByRole("alert")
    .getByText(/conversation/i)
    .waitFor();
  await assertAccessible(page);
});
