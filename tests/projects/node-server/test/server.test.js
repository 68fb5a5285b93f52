import assert from "node:assert/strict";
import { test } from "node:test";
import { listen } from "../src/server.js";

test("the server greets by name", async (t) => {
  const server = await listen(0);
  t.after(() => server.close());
  const response = await fetch(`http://127.0.0.1:${server.address().port}/?name=Ada`);
  assert.equal(await response.text(), "Hello, Ada!");
});
