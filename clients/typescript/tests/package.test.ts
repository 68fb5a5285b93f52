import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";

import { PNG } from "./support/pictures.js";
import { BIN, PACKAGE, SCENARIO, Server, tempDir } from "./support/server.js";

test("the packed package runs the README's examples outside the checkout", async (t) => {
  const cwd = tempDir();
  const run = async (command: string, args: string[], options = {}) =>
    (await promisify(execFile)(command, args, { cwd, encoding: "utf8", ...options })).stdout;
  await run("npm", ["pack", "--pack-destination", cwd], { cwd: PACKAGE });
  const [tarball = ""] = readdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), "{}");
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", `./${tarball}`]);

  // A block whose fence has a file's name is that file.
  const readme = readFileSync(join(cwd, "node_modules/tenter/README.md"), "utf8");
  for (const [, name = "", text = ""] of readme.matchAll(/^```\w+ (\S+)\n(.*?)^```/gms)) {
    mkdirSync(dirname(join(cwd, name)), { recursive: true });
    writeFileSync(join(cwd, name), text);
  }

  const env = { ...process.env, TENTER_SERVER: (await Server.start(t, SCENARIO)).url };
  assert.equal(await run("node", ["hello.mjs"], { env }), "One two three.\n");
  assert.equal(await run("node", ["follow.mjs"], { env }), "One two three.");
  assert.equal(await run("node", ["chat.mjs"], { env }), "One two three.");
  assert.equal(await run("node", ["again.mjs"], { env }), "One two three.\n".repeat(2));
  assert.equal(await run("node", ["web.mjs", env.TENTER_SERVER]), "One two three.\n");
  writeFileSync(join(cwd, "chart.png"), PNG);
  assert.equal(await run("node", ["look.mjs"], { env }), "One two three.\n");
  assert.match(await run(BIN, ["run", "config", "hello", "--worker", "node worker.mjs"]), /HELLO/);

  // The examples also hold against the package's declarations.
  const types = ["--types", "node", "--typeRoots", join(PACKAGE, "node_modules/@types"), "--skipLibCheck"];
  const check = ["--noEmit", "--strict", "--allowJs", "--checkJs", "--module", "nodenext", ...types];
  await run(join(PACKAGE, "node_modules/.bin/tsc"), [
    ...check,
    "hello.mjs",
    "chat.mjs",
    "follow.mjs",
    "again.mjs",
    "look.mjs",
    "worker.mjs",
    "web.mjs",
  ]);
});
