import assert from "node:assert/strict";

import { type Browser, chromium } from "playwright-core";

export function launch(): Promise<Browser> {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? assert.fail("CHROMIUM is not set; scripts/prepare finds it"),
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      // Made-up names lead to this machine, and no other name leads anywhere.
      "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}
