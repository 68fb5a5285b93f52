// How soon a large run can be used, how smoothly it scrolls, and what the first load weighs.
import assert from "node:assert/strict";
import type { TestContext } from "node:test";

import type { Browser, Page } from "playwright-core";
import { Client } from "tenter";

import { ServerProcess } from "../../typescript/tests/support/process.js";
import { launch } from "../tests/support/browser.js";
import { writeProject } from "../tests/support/project.js";

const ROUNDS = 5;
const FRAMES = 300;
const PIXELS_PER_FRAME = 60;
const SENTENCE = "The pool is set for each worker, so **doubling** the workers used up the `max_connections` limit. ";

const times = <T>(count: number, item: T): T[] => Array<T>(count).fill(item);
const delegating = (agent: string, count: number) =>
  times(count, { name: "delegate", arguments: { agent, goal: `Look into one part of the report. ${SENTENCE}` } });
const reading = (count: number) => times(count, { name: "read_value", arguments: { key: "report" } });

const PROJECT = {
  fabric: {
    budget: { max_agent_runs: 2000, max_delegations: 2000, max_llm_calls: 20_000, max_parallel: 8 },
    llm: { context_window: 100_000_000 },
  },
  agents: {
    lead: { kind: "supervisor", backend: "tools", sub_agents: ["team"] },
    team: { kind: "supervisor", backend: "tools", sub_agents: ["reader"] },
    reader: { kind: "llm", tools: ["read_value"] },
    solo: { kind: "llm", tools: ["read_value"] },
  },
  replies: [
    { path: "lead", turn: 1, tool_calls: delegating("team", 27) },
    { path: "lead/team", turn: 1, tool_calls: delegating("reader", 36) },
    { path: "lead/team/reader", turn: 1, text: SENTENCE, tool_calls: reading(2) },
    { path: "lead/team/reader", turn: 2, text: SENTENCE, tool_calls: reading(2) },
    { path: "solo", turn: 401, text: SENTENCE.repeat(4) },
    { path: "solo", text: SENTENCE, tool_calls: reading(16) },
    { path: "**", text: SENTENCE.repeat(4) },
  ],
};

function percentile(samples: number[], share: number): number {
  return samples.toSorted((one, other) => one - other)[Math.floor((samples.length - 1) * share)] ?? NaN;
}

/** The page's own time, which counts from when it was asked for, once it shows an element that fits `selector`. */
async function msUntil(page: Page, selector: string): Promise<number> {
  const shown = await page.waitForFunction((wanted) => document.querySelector(wanted) && performance.now(), selector);
  return (await shown.jsonValue()) ?? NaN;
}

/** The time between frames while the box scrolls, in ms. */
function framesOfScrolling(page: Page, selector: string): Promise<number[]> {
  return page.locator(selector).evaluate(
    async (box, { frames, pixels }) => {
      const gaps = [];
      box.scrollTop = box.scrollHeight / 4;
      let last = await new Promise<number>(requestAnimationFrame);
      while (gaps.length < frames) {
        box.scrollTop += pixels;
        const now = await new Promise<number>(requestAnimationFrame);
        gaps.push(now - last);
        last = now;
      }
      return gaps;
    },
    { frames: FRAMES, pixels: PIXELS_PER_FRAME },
  );
}

/** Each round has a new browser profile, so nothing is cached. The link is to the run's last event. */
async function round(browser: Browser, url: string, lastSeq: bigint, scroller: string) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(`${url}?event=${lastSeq}`, { waitUntil: "commit" });
  const firstMs = await msUntil(page, "[role=treeitem]");
  const wholeMs = await msUntil(page, `#event-${lastSeq}`);
  const sentBytes = await page.evaluate(() => {
    const loads = [...performance.getEntriesByType("navigation"), ...performance.getEntriesByType("resource")];
    const files = (loads as PerformanceResourceTiming[]).filter(({ name }) => !name.includes("/tenter.v1."));
    return files.reduce((sum, { transferSize }) => sum + transferSize, 0);
  });
  const frames = await framesOfScrolling(page, scroller);
  const beforeSearch = await page.evaluate(() => performance.now());
  await page.getByRole("searchbox").fill("max_connections");
  const searchMs = (await msUntil(page, ".match")) - beforeSearch;
  await page.close();
  return { firstMs, wholeMs, searchMs, sentBytes, frames };
}

const cleanUps: (() => unknown)[] = [];
const lifetime = { after: (cleanUp: () => unknown) => cleanUps.push(cleanUp) } as unknown as TestContext;
const browser = await launch();
try {
  const server = await ServerProcess.start(lifetime, writeProject(PROJECT));
  using client = new Client({ server: server.url });
  const rows = [];
  for (const [profile, scroller] of [
    ["lead", ".tree"],
    ["solo", ".transcript"],
  ] as const) {
    const { runId, ok, summary } = await client.run("Read the report.", { profile, inputs: { report: SENTENCE } });
    assert.ok(ok, summary);
    const { threads, lastSeq } = await client.getRun(runId);
    const rounds = [];
    while (rounds.length < ROUNDS)
      rounds.push(await round(browser, `${server.url}/#/runs/${runId}`, lastSeq, scroller));
    const frames = rounds.flatMap((one) => one.frames);
    const median = (samples: number[]) => Math.round(percentile(samples, 0.5));
    rows.push({
      events: Number(lastSeq),
      threads: threads.length,
      "first drawn ms": median(rounds.map((one) => one.firstMs)),
      "all read ms": median(rounds.map((one) => one.wholeMs)),
      "slowest ms": Math.round(Math.max(...rounds.map((one) => one.wholeMs))),
      "search ms": median(rounds.map((one) => one.searchMs)),
      "frame ms p50": median(frames),
      p99: Math.round(percentile(frames, 0.99)),
      "first load KB": median(rounds.map((one) => one.sentBytes / 1000)),
    });
  }
  console.table(rows);
} finally {
  await browser.close();
  for (const cleanUp of cleanUps) await cleanUp();
}
