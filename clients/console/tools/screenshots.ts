// Pictures of the console, with the runs of scripts/demo.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";

import type { Page } from "playwright-core";
import { Client } from "tenter";

import { launch } from "../tests/support/browser.js";

const README_PICTURE = "../../docs/console.png";
const DESKTOP = { width: 1360, height: 800 };
const LOOKS = {
  light: { viewport: DESKTOP, colorScheme: "light" },
  dark: { viewport: DESKTOP, colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 800 }, colorScheme: "light", hasTouch: true },
} as const;

async function settled(page: Page): Promise<void> {
  await page.locator("h1:visible").first().waitFor();
  // Entries load their parts only once they are drawn.
  do await page.waitForTimeout(300);
  while ((await page.locator(".loading").count()) > 0);
}

/** The tree while it is at work, with the coder's transcript and the diff of one of its steps. */
async function takeReadmePicture(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await page.getByRole("treeitem", { name: /coder/ }).click();
  await page
    .getByRole("button", { name: /^edit_file/ })
    .first()
    .click();
  await page.getByRole("treeitem", { name: /@review/ }).waitFor();
  await page.locator(".entry", { has: page.locator(".diff") }).evaluate((entry) => {
    entry.previousElementSibling?.scrollIntoView();
    // So that the picture begins with a whole row.
    entry.closest(".scrolls")?.scrollBy(0, 12);
  });
  await page.mouse.move(0, 0);
  await page.screenshot({ path: README_PICTURE });
}

/** Each screen's name and address. It makes a fork, to have something to compare. */
async function screensOf(client: Client, runId: string): Promise<Record<string, string>> {
  const seqs = new Map<string, bigint>();
  for await (const update of client.watch(runId)) {
    if (update.type !== "event") continue;
    const { path, kind, seq } = update.event;
    seqs.set(`${path} ${kind.case === "toolCall" ? kind.value.name : (kind.case ?? "")}`, seq);
  }
  const seq = (name: string) => seqs.get(name) ?? assert.fail(`the run has no ${name}`);
  const fork = await (await client.fork(runId, seq("lead llmCall"), { steers: ["Answer in one line."] })).result();
  const runOf = async (profile: string) =>
    (await client.listRuns({ profile }).next()).value?.runId ?? assert.fail(profile);
  const run = `runs/${runId}`;
  return {
    runs: "runs",
    "runs-none": "runs?outcome=cancelled&time=between",
    "new-run": "runs/new",
    run,
    "run-step": `${run}?event=${seq("lead/coder edit_file")}`,
    "run-prompt": `${run}?prompt=${seq("lead llmCall")}`,
    "run-search": `${run}?q=subtotal`,
    ...Object.fromEntries(["change", "checks", "values", "budget"].map((tab) => [`run-${tab}`, `${run}?tab=${tab}`])),
    "run-policy": `${run}?thread=1&tab=policy`,
    "run-waiting": `runs/${await runOf("releaser")}`,
    "run-rejected": `runs/${await runOf("quick_fixer")}`,
    "run-fork": `runs/${fork.runId}`,
    "run-missing": `runs/${"0".repeat(32)}`,
    compare: `compare/${runId}/${fork.runId}`,
    inbox: "inbox",
    "chat-new": "chat",
    chat: "chat/shop-basics",
    "chat-question": "chat/apology",
    usage: "usage",
    agents: "agents/coder",
  };
}

const folder = process.argv[2];
const demo = spawn("../../scripts/demo", {
  env: { ...process.env, BROWSER: "true" },
  stdio: ["ignore", "pipe", "inherit"],
});
const browser = await launch();
try {
  const [url] = (await once(createInterface(demo.stdout), "line")) as [string];
  const [origin = "", runId = ""] = url.split("/#/runs/");
  await takeReadmePicture(
    await browser.newPage({ ...LOOKS.light, viewport: { width: 1360, height: 700 }, deviceScaleFactor: 1.5 }),
    url,
  );
  using client = new Client({ server: origin });
  const screens = folder ? Object.entries(await screensOf(client, runId)) : [];
  for (const [look, options] of Object.entries(LOOKS)) {
    const page = await browser.newPage(options);
    for (const [name, address] of screens) {
      await page.goto(`${origin}/#/${address}`);
      await settled(page);
      if (name === "run-values") for (const input of await page.locator(".folded summary").all()) await input.click();
      if (name === "run-values") await settled(page);
      await page.screenshot({ path: join(folder ?? "", `${name}-${look}.png`) });
    }
    await page.close();
  }
} finally {
  await browser.close();
  demo.kill();
}
