// A real server, and its console in a real browser. Every test also fails if the page throws, breaks its content
// security policy, or asks anything of another origin.
import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";

import axe from "axe-core";
import type { BrowserContext, BrowserContextOptions, Page } from "playwright-core";
import { Client } from "tenter";

import { ServerProcess } from "../../../typescript/tests/support/process.js";
import { launch } from "./browser.js";
import { type Project, writeProject } from "./project.js";

/** It turns a hang into a failure that says what was waited for. No test depends on how long anything takes. */
const PATIENCE_MS = 90_000;

const browser = await launch();
after(() => browser.close());

export class Server extends ServerProcess {
  /** It speaks gRPC, so it shares no transport with a page. */
  client(token?: string): Client {
    const client = new Client({ server: this.url, token });
    this.t.after(() => client.close());
    return client;
  }
}

/** One browser profile, whose tabs share their connections and storage. */
export async function newProfile(
  t: TestContext,
  origin: string,
  options?: BrowserContextOptions,
): Promise<BrowserContext> {
  const profile = await browser.newContext({ baseURL: origin, viewport: { width: 1280, height: 800 }, ...options });
  const faults: string[] = [];
  profile.setDefaultTimeout(PATIENCE_MS);
  profile.on("weberror", (fault) => faults.push(fault.error().stack ?? fault.error().message));
  profile.on("console", (message) => {
    if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
  });
  profile.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(origin).origin) faults.push(`it asked for ${request.url()}`);
  });
  t.after(async () => {
    await profile.close();
    assert.deepEqual(faults, []);
  });
  return profile;
}

/** Serves `project`. The page has not been opened yet: go to an address such as `#/runs`. */
export async function start(t: TestContext, project: Project, flags: string[] = [], options?: BrowserContextOptions) {
  const folder = writeProject(project);
  const server = await Server.start(t, folder, flags);
  const profile = await newProfile(t, server.url, options);
  return { folder, server, client: server.client(), profile, page: await profile.newPage() };
}

/** Checks what the page shows now with axe, in both themes. */
export async function assertAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme, reducedMotion: "reduce" });
    // With `preload` it would fetch the style sheet, as a page may not.
    const { violations } = await page.evaluate<axe.AxeResults>("axe.run({ preload: false })");
    const found = violations.flatMap(({ id, nodes }) =>
      nodes.map(({ html, failureSummary }) => `${id}: ${html}\n${failureSummary ?? ""}`),
    );
    assert.deepEqual(found, [], `in the ${colorScheme} theme`);
  }
}
