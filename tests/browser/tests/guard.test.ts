// A server with no tokens, and pages that its user happens to have open.
import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";

import type { Page } from "playwright-core";

import type { attempts } from "../page/other-origin.js";
import { open } from "./support/browser.js";
import { SCRIPTED, Server, toArray, until } from "./support/server.js";
import { Site } from "./support/site.js";

type Attempt = keyof typeof attempts;

/** These have no `Origin`, so the server may find another fault first. */
const ANONYMOUS: Attempt[] = ["an image", "a script", "a frame", "a no-cors fetch that watches"];

/** Pages reach the server through `front`, since a browser hides from them what it answered. */
async function start(t: TestContext, flags: string[] = []) {
  const server = await Server.start(t, SCRIPTED, flags);
  const client = server.client();
  const { runId } = await client.run("Keep this secret.");
  const countRuns = async () => (await toArray(client.listRuns())).length;
  return { front: await Site.start(t, server), runId, countRuns };
}

function attempt(page: Page, name: Attempt, server: string, runId: string): Promise<string> {
  return page.evaluate(([name, server, runId]) => app.attempts[name](server, runId), [name, server, runId] as const);
}

async function checkRefused(t: TestContext, page: Page, url: string, setup: Awaited<ReturnType<typeof start>>) {
  const { front, runId, countRuns } = setup;
  for (const name of await page.evaluate(() => Object.keys(app.attempts) as Attempt[])) {
    await t.test(name, async () => {
      const before = front.statuses.length;
      const read = await attempt(page, name, url, runId);
      await until(() => front.statuses.length > before);
      for (const status of front.statuses.slice(before)) {
        assert.ok(status === 403 || (ANONYMOUS.includes(name) && status >= 400 && status < 500), `HTTP ${status}`);
      }
      assert.doesNotMatch(read, /secret/);
      assert.equal(await countRuns(), 1);
    });
  }
}

/** The same attempts work once they are allowed, so it was the guard that stopped them. */
async function checkAllowed(page: Page, url: string, { runId, countRuns }: Awaited<ReturnType<typeof start>>) {
  for (const name of ["a fetch that lists", "a fetch that watches", "an EventSource"] as const) {
    assert.match(await attempt(page, name, url, runId), /secret/, name);
  }
  assert.match(await attempt(page, "a fetch that spawns", url, runId), /OUTCOME_OK/);
  assert.equal(await countRuns(), 2);
}

test("a page on another origin starts and reads nothing", async (t) => {
  const [other, allowed] = [await Site.start(t), await Site.start(t)];
  for (const flags of [[], ["--allow-origin", allowed.origin]]) {
    const setup = await start(t, flags);
    await t.test(flags.length ? "while a third is allowed" : "by default", async (t) => {
      await checkRefused(t, await open(t, other.origin), setup.front.origin, setup);
    });
  }
});

test("with --allow-origin it does", async (t) => {
  const other = await Site.start(t);
  const setup = await start(t, ["--allow-origin", "https://app.test", "--allow-origin", other.origin]);
  await checkAllowed(await open(t, other.origin), setup.front.origin, setup);
});

test("a page under a foreign name for this machine starts and reads nothing", async (t) => {
  const setup = await start(t, ["--allow-host", "console.test"]);
  const origin = `http://foreign.test:${setup.front.port}`;
  const page = await open(t, origin);
  await checkRefused(t, page, origin, setup);

  const refusal = await page.evaluate(() =>
    new app.tenter.Client().run("Go.").catch((error: unknown) => JSON.stringify(error)),
  );
  assert.match(refusal as string, /"code":"PERMISSION_DENIED"/);
});

test("with --allow-host it does, and our client works there, outside a secure context", async (t) => {
  const setup = await start(t, ["--allow-host", "other.test", "--allow-host", "console.test"]);
  const origin = `http://console.test:${setup.front.port}`;
  const page = await open(t, origin);
  await checkAllowed(page, origin, setup);

  assert.deepEqual(await page.evaluate(() => [isSecureContext, "randomUUID" in crypto]), [false, false]);
  const { task } = await page.evaluate(() => app.ourStory());
  assert.deepEqual([task.question, task.output], ["Which colour?", "Grüße, it is done."]);
});
