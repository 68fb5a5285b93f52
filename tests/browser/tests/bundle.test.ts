// What a page that uses the client has to load.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const BUDGET_BYTES = 60_000;

for (const [entry, platform] of [
  ["tenter", "browser"],
  ["tenter/web", "neutral"],
] as const) {
  test(`all of ${entry}, bundled for the platform ${platform}, has nothing of Node's and is small`, async (t) => {
    // On these platforms, an import of one of Node's modules fails the build.
    const { outputFiles, metafile } = await build({
      stdin: { contents: `export * from "${entry}";`, resolveDir: here },
      platform,
      mainFields: ["module", "main"],
      format: "esm",
      bundle: true,
      minify: true,
      metafile: true,
      write: false,
    });
    const packages = Object.keys(metafile.inputs).flatMap(
      (path) => /node_modules\/((@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? [],
    );
    assert.deepEqual(new Set(packages), new Set(["@bufbuild/protobuf", "@opentelemetry/api"]));

    const { length } = gzipSync(outputFiles[0]?.contents ?? assert.fail());
    t.diagnostic(`${length} bytes gzipped`);
    assert.ok(length < BUDGET_BYTES, `${length} bytes`);
  });
}

test("its types need none of Node's", () => {
  const program = `import { Client } from "tenter";
    export const patch: Uint8Array = await new Client({ silenceMs: 1 }).getChange("id");`;
  writeFileSync(`${here}program.ts`, program);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    target: "ES2022",
    module: "preserve",
    customConditions: ["browser"],
    types: [],
  };
  writeFileSync(`${here}tsconfig.json`, JSON.stringify({ compilerOptions, files: ["program.ts"] }));
  const tsc = `${here}../node_modules/tenter/node_modules/.bin/tsc`;
  assert.doesNotMatch(execFileSync(tsc, ["--project", here, "--listFiles"], { encoding: "utf8" }), /@types\/node/);
});
