// The component's exports, which turn JSON text into calls of policy.js's hooks.

import { explain } from "./engine.js";
import { allow, isObject, parse, stringify } from "./index.js";
import { Unanswered, useRealAnswers } from "./lookups.js";
import { logFrames } from "./stack.js";
import { runHook } from "./stop.js";

/** @import { Call, Plugin, Verdict } from "./index.js" */

useRealAnswers();
const plugin = await loadPolicy();
/** @type {unknown} */
let settings;
let configured = false;

// The engine compiles functions and patterns on first use. Used here, they are compiled in the build.
answer(() => judge(() => allow({ state: [0] }), '{"tool":"","state":9007199254740993}'));

/** @type {(input: string) => string} */
export function evaluate(input) {
  return answer(() => judge(plugin.evaluate, input));
}

/** @type {(input: string) => string} */
export function inspect(input) {
  return answer(() => (plugin.inspect ? judge(plugin.inspect, input) : allow()));
}

/** @type {(input: string) => string} */
export function configure(input) {
  return answer(() => {
    const given = parse(input);
    if (plugin.configure) settings = finished(plugin.configure(given));
    else if (!isObject(given) || Object.keys(given).length > 0)
      throw new Error("this plugin takes no settings");
    configured = true;
    return {};
  });
}

/** @type {(input: string) => string} */
export function describe(_input) {
  const { name, version, description = "", needs = [], settings_schema } = plugin;
  const { judges = ["tool"], state_per } = plugin;
  const hooks = ["evaluate", "configure", "describe", ...(plugin.inspect ? ["inspect"] : [])];
  return answer(() => {
    // `callgate plugin inspect` asks for the description without any settings.
    const must_see = configured ? finished(plugin.must_see?.(settings)) : undefined;
    return { name, version, description, needs, settings_schema, hooks, judges, state_per, must_see };
  });
}

/**
 * Runs the policy's top-level code, in the build. An error there is logged with the author's lines too.
 * @type {() => Promise<Plugin<unknown>>}
 */
async function loadPolicy() {
  try {
    return /** @type {Plugin<unknown>} */ ((await import("../policy.js")).default);
  } catch (error) {
    console.error(explain(error));
    logFrames(error);
    throw "the plugin's top-level code failed";
  }
}

/** @type {(hook: (call: Call, settings: unknown) => Verdict, input: string) => Verdict} */
function judge(hook, input) {
  const call = /** @type {Call} */ (parse(input));
  call.kind ??= "tool";
  call.tool ??= "";
  call.server_tool ??= "";
  call.name ??= call.tool;
  call.definition ??= null;
  call.arguments ??= {};
  const verdict = finished(hook.call(plugin, call, settings));
  if (!verdict?.decision) throw new TypeError("the hook returned no verdict");
  return verdict;
}

/** @type {<T>(value: T) => T} */
function finished(value) {
  if (value instanceof Promise) throw new TypeError("a hook cannot be async, and a lookup needs no `await`");
  return value;
}

/** @type {(hook: () => object) => string} */
function answer(hook) {
  try {
    return stringify(runHook(hook));
  } catch (error) {
    if (error instanceof Unanswered) return stringify({ lookup: error.lookup });
    logFrames(error);
    return stringify({ error: explain(error) });
  }
}
