import assert from "node:assert/strict";
import { test } from "node:test";
import { testCall } from "./callgate/index.js";
import plugin from "./policy.js";

test("denies only rm -rf", () => {
  const run = (command) => plugin.evaluate(testCall({ tool: "run", arguments: { command } }));
  assert.equal(run("rm -rf build").decision, "deny");
  assert.equal(run("ls").decision, "allow");
});
