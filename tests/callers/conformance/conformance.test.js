// Runs MCP's conformance suite. Only its alpha knows the revision 2026-07-28.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { newFolder, serve } from "../node/support/tenter.js";
import { CHECKS_LEFT_OUT, KEPT, LEFT_OUT } from "./scenarios.js";
import { proxyWithGoal } from "./with-goal.js";

const url = await proxyWithGoal((await serve(join(import.meta.dirname, "config"))).url);

function isAmong(reasons, name) {
  const fits = (pattern) => (pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern);
  return Object.values(reasons).flat().some(fits);
}

/** The checks of each scenario. One process for all is faster than one for each that is kept. */
async function runSuite(name) {
  const folder = newFolder();
  const program = join(import.meta.dirname, "../node_modules", name, "dist/index.js");
  const args = [program, "server", "--url", `${url}/mcp`, "--suite", "all", "--output-dir", folder];
  // Its exit code says nothing, since the scenarios that are left out fail.
  const stderr = await new Promise((done) => execFile(process.execPath, args, (_, __, stderr) => done(stderr)));
  const results = readdirSync(folder).map((result) => [
    /^server-(.*)-\d{4}-\d\d-\d\dT/.exec(result)[1],
    JSON.parse(readFileSync(join(folder, result, "checks.json"), "utf8")),
  ]);
  assert.notEqual(results.length, 0, stderr);
  return new Map(results);
}

const suites = {
  release: await runSuite("@modelcontextprotocol/conformance"),
  alpha: await runSuite("conformance-alpha"),
};

test("each scenario that is kept has run", () => {
  const missing = KEPT.filter((name) => !suites.alpha.has(name));
  assert.deepEqual(missing, []);
});

for (const [suite, scenarios] of Object.entries(suites)) {
  describe(`the conformance suite's ${suite}`, () => {
    test("each scenario is either kept or left out for a reason", () => {
      const undecided = [...scenarios.keys()].filter((name) => KEPT.includes(name) === isAmong(LEFT_OUT, name));
      assert.deepEqual(undecided, []);
    });

    for (const name of KEPT.filter((name) => scenarios.has(name))) {
      test(`${name} passes`, () => {
        const checks = scenarios.get(name).filter((check) => !isAmong(CHECKS_LEFT_OUT, check.id));
        const faults = checks
          .filter((check) => ["FAILURE", "WARNING"].includes(check.status))
          .map((check) => `${check.id}: ${check.errorMessage}`);
        assert.deepEqual(faults, []);
        assert.ok(checks.some((check) => check.status === "SUCCESS"));
      });
    }
  });
}
