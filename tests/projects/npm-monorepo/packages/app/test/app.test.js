const assert = require("node:assert/strict");
const { test } = require("node:test");
const { cacheControl } = require("..");

test("the age is in seconds", () => {
  assert.equal(cacheControl("2m"), "max-age=120");
});
