import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";

import { chromium, type Page } from "playwright-core";

import type * as script from "../../page/main.js";

declare global {
  /** Only in a page. */
  const app: typeof script;
}

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? assert.fail("CHROMIUM is not set; run ./test, which finds it"),
  args: [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    // Made-up names lead to this machine, and no other name leads anywhere.
    "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
  ],
});
after(() => browser.close());

/** A page with connections of its own, which lasts as long as one test. */
export async function open(t: TestContext, url: string): Promise<Page> {
  // The only certificate is one that a test makes.
  const page = await browser.newPage({ ignoreHTTPSErrors: true });
  t.after(() => page.close());
  // The test runner has the only time limit.
  page.setDefaultTimeout(0);
  await page.goto(url);
  return page;
}
