import assert from "node:assert/strict";
import { randomFillSync } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";

const module = new WebAssembly.Module(readFileSync(new URL("my-plugin.wasm", import.meta.url)));

test("denies only rm -rf", () => {
  assert.equal(evaluate({ tool: "run", arguments: { command: "rm -rf build" } }).decision, "deny");
  assert.equal(evaluate({ tool: "run", arguments: { command: "ls" } }).decision, "allow");
});

/** Runs one call in a fresh instance, as Callgate does. */
function evaluate(call, settings = {}) {
  let input;
  let output;
  const bytes = (pointer, length) => Buffer.from(exports.memory.buffer, pointer, length);
  const { exports } = new WebAssembly.Instance(module, {
    callgate_v1: {
      read_input: (pointer) => input.copy(bytes(pointer, input.length)),
      write_output: (pointer, length) => {
        output = JSON.parse(bytes(pointer, length).toString());
      },
      log: (_level, pointer, length) => console.log(bytes(pointer, length).toString()),
    },
    wasi_snapshot_preview1: {
      random_get: (pointer, length) => {
        randomFillSync(bytes(pointer, length));
        return 0;
      },
    },
  });
  const run = (hook, value) => {
    input = Buffer.from(JSON.stringify(value));
    hook(input.length);
    return output;
  };
  exports._initialize();
  run(exports.configure, settings);
  return run(exports.evaluate, call);
}
