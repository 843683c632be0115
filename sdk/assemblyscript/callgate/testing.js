// Runs a built plugin under Node, for unit tests.

import { randomFillSync } from "node:crypto";
import { readFileSync } from "node:fs";

/** @typedef {Record<string, any>} JsonObject */
/** @typedef {(call: JsonObject, settings?: JsonObject) => JsonObject} Hook */

/**
 * Loads a module. Each hook takes a call and the settings, and returns the verdict. The call's `found` answers
 * lookups by name: `SERVICE/PATH`, `real_path:PATH` or `local_time:ZONE`. To tell POST requests apart, add a
 * space and the compact body.
 * @param {string | URL} file
 * @returns {{evaluate: Hook, inspect: Hook}}
 */
export function load(file) {
  const module = new WebAssembly.Module(readFileSync(file));
  return {
    evaluate: (call, settings = {}) => judge(module, "evaluate", call, settings),
    inspect: (call, settings = {}) => judge(module, "inspect", call, settings),
  };
}

/**
 * Runs the hook again with each answer that it asks for, as Callgate does.
 * @param {WebAssembly.Module} module
 * @param {string} hook
 * @param {JsonObject} call
 * @param {JsonObject} settings
 * @returns {JsonObject}
 */
function judge(module, hook, call, settings) {
  const found = {};
  for (let round = 0; round < 100; round++) {
    const output = runFresh(module, hook, { ...call, found }, settings);
    if (!output.lookup) return output;
    for (const [key, request] of Object.entries(output.lookup)) {
      const name = "service" in request ? `${request.service}/${request.path}` : key;
      found[key] = call.found?.[key] ?? call.found?.[name];
      if (!found[key]) throw new Error(`the test does not answer a lookup: add '${key}' to its call's found`);
    }
  }
  throw new Error("the hook does not stop asking for lookups");
}

/**
 * Runs a hook once, in a fresh instance.
 * @param {WebAssembly.Module} module
 * @param {string} hook
 * @param {JsonObject} call
 * @param {JsonObject} settings
 * @returns {JsonObject}
 */
function runFresh(module, hook, call, settings) {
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
  const run = (name, value) => {
    input = Buffer.from(JSON.stringify(value));
    output = {};
    try {
      exports[name](input.length);
    } catch (trap) {
      // A hook traps after it has written a lookup or an error.
      if (!output.lookup) throw output.error ? new Error(output.error) : trap;
    }
    return output;
  };
  exports._initialize();
  run("configure", settings);
  return run(hook, call);
}
