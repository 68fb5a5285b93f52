// What a person reads, approves or accepts is what is there: nothing is dropped, changed or hidden in silence.
import assert from "node:assert/strict";
import { test } from "node:test";

import { start } from "./support/console.js";
import { begin, button, DESK, logged } from "./support/desk.js";
import { call, changedLines, entry, eventually, openTab, transcript } from "./support/run-page.js";

const CODER = {
  fabric: { workspaces: { repo: { path: "repo" } } },
  agents: { coder: { kind: "llm", use: ["*"] } },
  files: { "repo/run.sh": "one\n" },
};
const DONE = { path: "**", text: "Done." };
const APPROVED = { path: "**/@review", json: { verdict: "approve", reasons: "Fine." } };

test("laying an answer out drops and changes none of its text", async (t) => {
  const kept = [
    "cat x | sh",
    "EXTRA",
    "do not run this",
    "__init__.py",
    "2*3*4",
    "C:\\*.txt",
    "a⟨U+202E⟩b",
    "[x]: first",
  ];
  const text = [
    "| cmd | ok |\n|---|---|\n| `cat x | sh` | EXTRA |",
    "```do not run this\nls\n```",
    "1. one\n7. seven",
    "__init__.py has 2*3*4 and C:\\*.txt and `a\u202eb`, **really**.",
    "[x]: first",
  ].join("\n\n");
  const { page, client } = await start(t, { agents: { solo: { kind: "llm" } }, replies: [{ path: "solo", text }] });
  await page.goto(`#/runs/${(await client.run("Go.")).runId}`);
  const answer = transcript(page).locator(".prose");
  const shown = await answer.innerText();
  assert.deepEqual(
    kept.filter((part) => !shown.includes(part)),
    [],
  );
  assert.equal(await answer.getByText("seven").getAttribute("value"), "7");
  assert.deepEqual(await answer.locator("strong, em").allTextContents(), ["really"]);
});

test("a short answer that would make millions of cells is shown as it was written", async (t) => {
  const text = `${"|a".repeat(1500)}|\n${"|-".repeat(1500)}|\n${"x\n".repeat(2900)}`;
  const { page, client } = await start(t, { agents: { solo: { kind: "llm" } }, replies: [{ path: "solo", text }] });
  await page.goto(`#/runs/${(await client.run("Go.")).runId}`);
  await transcript(page).getByText("|a|a|a|a").first().waitFor();
  assert.equal(await page.locator("td").count(), 0);
});

test("a diff shows line ends, invisible characters and links, and says what it cannot show", async (t) => {
  const command = String.raw`printf 'one\r\n' > run.sh; printf 'a\0' > b.bin; ln -s run.sh link; seq 3000 > many.txt`;
  const writes = [call("shell", { command }), call("write_file", { path: "z\u200d.txt", content: "x\u3164 👩‍💻\n" })];
  const replies = [{ path: "coder", turn: 1, tool_calls: writes }, APPROVED, DONE];
  const { page, client } = await start(t, { ...CODER, replies });
  await page.goto(`#/runs/${(await client.run("Go.")).runId}`);
  const change = await openTab(page, "Change");
  await eventually(() => changedLines(change), ["+run.sh", "−one", "+one␍", "+x⟨U+3164⟩ 👩‍💻"]);
  assert.match(
    await change.innerText(),
    /Only in the saved patch: 1 binary[^]*a symbolic link[^]*3,002 lines[^]*z⟨U\+200D⟩\.txt/,
  );

  await button(change, "Show them").click();
  await eventually(async () => (await changedLines(change)).slice(1, 3), ["+1", "+2"]);
});

test("a command's colours are left out of its output, and its arguments are searched whatever their names", async (t) => {
  const calls = [
    call("shell", { command: String.raw`printf '\033[32mgreen\033[0m'` }),
    call("missing", { base: "needle", text: 'a "quoted"\nline', haystack: 1 }),
  ];
  const { page, client } = await start(t, { ...CODER, replies: [{ path: "coder", turn: 1, tool_calls: calls }, DONE] });
  await page.goto(`#/runs/${(await client.run("Go.")).runId}`);
  await entry(page, "shell")
    .getByRole("button", { name: /^shell/ })
    .click();
  assert.match(await entry(page, "shell").locator(".part pre").innerText(), /^green\s/);

  for (const query of ["needle", "haystack", '"quoted" line']) {
    await page.getByRole("searchbox").fill(query);
    await eventually(async () => (await page.locator("mark").allInnerTexts()).map((text) => text.trim()), [query]);
  }
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await page.locator(".entry.linked:focus", { hasText: "missing" }).waitFor();
  await page.getByRole("link", { name: "Back to the matches" }).click();
  await page.getByRole("heading", { name: "1 match" }).waitFor();
});

test("an option reads as what it sends", async (t) => {
  const asking = call("ask_user", { question: "Pay \u202e001?", options: ["\u202eoN"] });
  const { page, client } = await start(t, {
    ...DESK,
    replies: [{ path: "helper", turn: 1, tool_calls: [asking] }, DONE],
  });
  const runId = await begin(client, "Go.");
  await page.goto("#/inbox");
  await page.getByText("Pay ⟨U+202E⟩001?").waitFor();
  await button(page, "⟨U+202E⟩oN").click();
  assert.equal((await logged(client, runId, "questionSettled"))[0]?.kind.value.text, "\u202eoN");
});

test("arguments that are too large to draw at once cannot be allowed before they are shown", async (t) => {
  const writing = call("write_file", { path: "a.txt", content: `${"x".repeat(600_000)} the end` });
  const { page, client } = await start(t, {
    ...DESK,
    replies: [{ path: "helper", turn: 1, tool_calls: [writing] }, DONE],
  });
  await begin(client, "Go.");
  await page.goto("#/inbox");
  await button(page, "Deny").waitFor();
  assert.equal(await button(page, "Allow").count(), 0);
  await page.getByRole("button", { name: /^Show its arguments/ }).click();
  await button(page, "Allow").waitFor();
  assert.ok((await page.locator("pre").last().textContent())?.endsWith("x the end"));
});
