// The component's exports, which turn JSON text into calls of policy.js's hooks.

import policy from "../policy.js";
import { allow, isObject, parse, stringify } from "./index.js";

/** @import { Call, Plugin, Verdict } from "./index.js" */

const plugin = /** @type {Plugin<unknown>} */ (policy);
/** @type {unknown} */
let settings;
let configured = false;

// Every call starts from the same memory, so a generator with a seed would repeat itself.
Math.random = () => {
  const [high = 0, low = 0] = crypto.getRandomValues(new Uint32Array(2));
  return ((high >>> 11) * 2 ** 32 + low) / 2 ** 53;
};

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
  if (value instanceof Promise) throw new TypeError("a hook cannot be async");
  return value;
}

/** @type {(hook: () => object) => string} */
function answer(hook) {
  try {
    return stringify(hook());
  } catch (error) {
    if (error instanceof Error && error.stack) console.error(error.stack.trimEnd());
    return stringify({ error: String(error) });
  }
}
