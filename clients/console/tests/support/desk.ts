// A small config for the screens that list, start and answer runs, and ways to look at what they did.
import assert from "node:assert/strict";

import type { Locator, Page } from "playwright-core";
import type { Client, SpawnOptions } from "tenter";

import { eventsOf, ofKind, toArray, until } from "../../../typescript/tests/support/helpers.js";
import type { Project } from "./project.js";

export { toArray, until };
export { eventually } from "./run-page.js";

export const ASK = { name: "ask_user", arguments: { question: "Which colour?", options: ["Red", "Blue"] } };
export const WRITE = { name: "write_file", arguments: { path: "note.txt", content: "Noted.\n" } };

/** A word in the goal says what `helper` does: stall, break, ask or write. Writing needs an approval. */
export const DESK = {
  fabric: {
    root: "helper",
    llm: {
      model: "main",
      models: { main: { prices: { input: 200, output: 400 } }, small: { prices: { input: 100, output: 300 } } },
    },
    policy: { ask: ["write_file"] },
    workspaces: { notes: { path: "notes" } },
  },
  agents: {
    helper: { kind: "llm", use: ["write_file"] },
    greeter: { kind: "llm", model: "small", variables: { customer: null } },
    triage: { kind: "supervisor", backend: "tools", sub_agents: ["helper"], handoffs: ["helper"] },
  },
  replies: [
    { path: "**", when: "stall", text: "Too late.", pause_ms: 600_000 },
    { path: "**", when: "break", fail: { status: 400, message: "The model refused." } },
    { path: "helper", when: "ask", turn: 1, tool_calls: [ASK] },
    { path: "helper", when: "write", turn: 1, tool_calls: [WRITE] },
    { path: "triage", tool_calls: [{ name: "handoff", arguments: { agent: "helper" } }] },
    { path: "triage/helper", text: "The helper has taken over." },
    { path: "greeter", text: "Welcome." },
    { path: "**", text: "Done." },
  ],
  files: { "notes/README.md": "Notes.\n" },
} satisfies Project;

/** Starts a run that may ask questions, and leaves it running. */
export async function begin(client: Client, goal: string, options?: SpawnOptions): Promise<string> {
  const thread = await client.spawn(goal, { interactive: true, ...options });
  thread.close();
  return thread.id;
}

/** The events of one kind, once the run has ended. */
export async function logged<Kind extends Parameters<typeof ofKind>[1]>(client: Client, runId: string, kind: Kind) {
  return ofKind(await eventsOf(client.watch(runId)), kind);
}

export async function spawnedOf(client: Client, runId: string) {
  const [first] = await eventsOf(client.watch(runId, { follow: false }));
  assert.ok(first?.kind.case === "spawned");
  return first.kind.value;
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function field(within: Page | Locator, label: string): Locator {
  return within.getByLabel(label, { exact: true });
}

export function screenLink(page: Page, name: string): Locator {
  return page.getByRole("navigation", { name: "Screens" }).getByRole("link", { name });
}

/** Picks files in the chooser that the button opens. */
export async function attach(page: Page, label: string, files: Record<string, string | Buffer>): Promise<void> {
  const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button(page, label).click()]);
  await chooser.setFiles(
    Object.entries(files).map(([name, content]) => ({ name, mimeType: "", buffer: Buffer.from(content) })),
  );
}

/** A double click so slow that the page has answered its first half, which `answered` waits for, before the second. */
export async function slowDoubleClick(target: Locator, answered: () => Promise<unknown>): Promise<void> {
  const { mouse } = target.page();
  await target.click();
  await answered();
  await mouse.down({ clickCount: 2 });
  await mouse.up({ clickCount: 2 });
}

/** Only a table, a box of code and a row of tabs may scroll sideways, and nothing may be cut off by the window. */
export async function assertFitsWidth(page: Page): Promise<void> {
  const tooWide = await page
    .locator("html, body, main, dialog, .scrolls")
    .evaluateAll((boxes) =>
      boxes
        .filter((box) => box.scrollWidth > box.clientWidth + 1)
        .map(
          (box) => `${box.localName}.${[...box.classList].join(".")} is ${box.scrollWidth} px in ${box.clientWidth}`,
        ),
    );
  assert.deepEqual(tooWide, [], `at ${page.url().slice(0, 200)}`);
}
