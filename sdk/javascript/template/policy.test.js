import assert from "node:assert/strict";
import { test } from "node:test";
import plugin from "./policy.js";

test("denies only rm -rf", () => {
  assert.equal(plugin.evaluate({ tool: "run", arguments: { command: "rm -rf build" } }).decision, "deny");
  assert.equal(plugin.evaluate({ tool: "run", arguments: { command: "ls" } }).decision, "allow");
});
