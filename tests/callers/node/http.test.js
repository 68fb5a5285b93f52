import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { overHttp, runOf, SDKS } from "./support/clients.js";
import { newTrace, serve } from "./support/tenter.js";

const tenter = await serve();

for (const sdk of SDKS) {
  describe(sdk.name, () => {
    test("the span in the header is the parent of the run, unless _meta has one", async (t) => {
      const [inHeader, inMeta] = [newTrace(), newTrace()];
      const { call } = await overHttp(t, sdk, tenter, { headers: { traceparent: inHeader.traceparent } });
      const parent = async (_meta) => tenter.parentOfRootSpan(runOf(await call("writer", { goal: "Hi" }, { _meta })));
      assert.deepEqual(await parent(), inHeader.ids);
      assert.deepEqual(await parent({ traceparent: inMeta.traceparent }), inMeta.ids);
    });

    test("a client can end its session with no error", async (t) => {
      const { client, errors } = await overHttp(t, sdk, tenter);
      await client.transport.terminateSession();
      assert.deepEqual(errors, []);
    });
  });
}
