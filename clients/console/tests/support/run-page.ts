// The parts of a run's page, and scripted replies that hold a run still while a test looks at it.
import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";

import type { Locator, Page } from "playwright-core";
import type { Client, proto } from "tenter";

import { eventsOf, until } from "../../../typescript/tests/support/helpers.js";

/** A reply that does not come. Only a cancel or a steer that interrupts ends its call. */
export const NEVER = { pause_ms: 3_600_000, text: "Too late." };

export function call(name: string, args: object): object {
  return { name, arguments: args };
}

export function delegate(agent: string, goal = `Work as ${agent}.`): object {
  return call("delegate", { agent, goal });
}

/** The events that a run has so far. */
export function logOf(client: Client, runId: string): Promise<proto.Event[]> {
  return eventsOf(client.watch(runId, { follow: false }));
}

export function transcript(page: Page): Locator {
  return page.getByRole("region", { name: "Transcript" });
}

/** The entries of the transcript that hold this text. */
export function entry(page: Page, text: string | RegExp): Locator {
  return transcript(page).locator(".entry").filter({ hasText: text });
}

/** A thread's row in the tree. With a status, only while the thread has that. */
export function row(page: Page, name: string, status?: string): Locator {
  const named = page.getByRole("treeitem").filter({ has: page.getByText(name, { exact: true }) });
  return status ? named.filter({ has: page.getByRole("img", { name: status, exact: true }) }) : named;
}

export function runStatus(page: Page, status: string): Locator {
  return page.locator(".run-title").getByText(status, { exact: true });
}

export async function openTab(page: Page, name: string): Promise<Locator> {
  await page.getByRole("navigation", { name: "Views of the thread" }).getByRole("link", { name }).click();
  const tab = page.getByRole("region", { name, exact: true });
  await tab.waitFor();
  return tab;
}

/** The section under this heading. */
export function section(page: Page, title: string): Locator {
  return page.getByRole("heading", { name: title, exact: true }).locator("..");
}

export async function steer(page: Page, message: string, { interrupt = false } = {}): Promise<void> {
  const box = page.getByRole("textbox", { name: /^Steer / });
  await page.getByLabel("Interrupt").setChecked(interrupt);
  await box.fill(message);
  await box.press("Enter");
}

/** Waits until `read` gives `expected`. If it never does, the failure shows what it gave last. */
export async function eventually<T>(read: () => T | Promise<T>, expected: T): Promise<void> {
  let last: T | undefined;
  await until(async () => isDeepStrictEqual((last = await read()), expected)).catch((error: unknown) => {
    if (!(error instanceof assert.AssertionError)) throw error;
  });
  assert.deepEqual(last, expected);
}

/** The added and removed lines of the diffs in `scope`, each after its mark. */
export async function changedLines(scope: Locator): Promise<string[]> {
  const lines = scope.locator(".diff-line.added, .diff-line.removed");
  return (await lines.locator(".line-mark, .line-text").allTextContents()).flatMap((text, index, all) =>
    index % 2 ? [] : `${text}${all[index + 1] ?? ""}`,
  );
}

/** Whether the middle of the element is on the screen, with nothing over it. */
export function isInView(element: Locator): Promise<boolean> {
  return element.evaluate((node) => {
    const { left, top, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(left + width / 2, top + height / 2));
  });
}

/** The id of the run whose page has taken the place of `sourceId`'s. */
export async function nextRunId(page: Page, sourceId: string): Promise<string> {
  await page.waitForURL(({ hash }) => !hash.includes(sourceId));
  return /runs\/(\w+)/.exec(page.url())?.[1] ?? assert.fail(page.url());
}
