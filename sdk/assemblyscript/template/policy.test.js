import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "./callgate/testing.js";

const { evaluate } = load(new URL("my-plugin.wasm", import.meta.url));

test("denies only rm -rf", () => {
  assert.equal(evaluate({ tool: "run", arguments: { command: "rm -rf build" } }).decision, "deny");
  assert.equal(evaluate({ tool: "run", arguments: { command: "ls" } }).decision, "allow");
});
