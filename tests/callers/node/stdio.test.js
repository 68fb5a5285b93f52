import assert from "node:assert/strict";
import { describe, test } from "node:test";

import { overStdio, SDKS } from "./support/clients.js";
import { LISTEN, Tenter, until } from "./support/tenter.js";

for (const sdk of SDKS) {
  describe(sdk.name, () => {
    test("closing cancels the runs at work and at a question, and exits", async (t) => {
      const tenter = new Tenter();
      const asked = Promise.withResolvers();
      const ask = () => new Promise(() => asked.resolve());
      const { client, call } = await overStdio(t, sdk, tenter, { ask, flags: LISTEN });
      // What the client makes of its own broken calls is not Tenter's matter.
      for (const name of ["sleeper", "clerk"]) call(name, { goal: name }).catch(() => {});
      await asked.promise;
      await tenter.runWith("sleeper");

      await client.close();

      assert.equal(await until(() => /^exit code (\d+)\n/m.exec(tenter.log)?.[1]), "0");
      assert.deepEqual(tenter.storedOutcomes(), ["OUTCOME_CANCELLED", "OUTCOME_CANCELLED"]);
    });

    test("a call that nobody can approve fails and cancels its run", async (t) => {
      const tenter = new Tenter();
      const { call } = await overStdio(t, sdk, tenter);
      const result = await call("guarded", { goal: "Hello" });
      assert.equal(result.isError, true);
      assert.match(result.content[0].text, /--listen/);
      assert.equal(await until(() => tenter.storedOutcomes()[0]), "OUTCOME_CANCELLED");
    });
  });
}
