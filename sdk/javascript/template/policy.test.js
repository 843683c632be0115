import assert from "node:assert/strict";
import { test } from "node:test";
import plugin from "./policy.js";

test("denies only rm -rf", () => {
  const run = (command) => ({ kind: "tool", name: "run", tool: "run", arguments: { command } });
  assert.equal(plugin.evaluate(run("rm -rf build")).decision, "deny");
  assert.equal(plugin.evaluate(run("ls")).decision, "allow");
});
