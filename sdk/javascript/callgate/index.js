// Callgate's JavaScript SDK: a plugin is a function from a call and its settings to a verdict.

import { runHook } from "./stop.js";

export { parse, stringify } from "./json.js";
export { get, localTime, pathSegment, post, realPath } from "./lookups.js";

/** @typedef {import("./lookups.js").Answer} Answer */
/** @typedef {import("./lookups.js").LocalTime} LocalTime */

/**
 * An integer that a number cannot hold exactly is a bigint.
 * @typedef {null | boolean | number | bigint | string | Json[] | JsonObject} Json
 */
/** @typedef {{[key: string]: Json | undefined}} JsonObject */

/** @typedef {"tool" | "resource" | "prompt" | "notification"} Kind */

/**
 * @typedef {object} Call
 * @property {Kind} kind
 * @property {string} name The tool's or prompt's name, the resource's URI, or the notification's method.
 * @property {string} tool The policy's name for the tool. It is empty for any other kind.
 * @property {JsonObject | null} definition The tool as its server lists it, if that is known.
 * @property {JsonObject} arguments Read these through `argument`.
 * @property {Json} state What the last verdict stored, or null.
 * @property {{id: string | null, groups: string[], claims: JsonObject}} caller
 * @property {string} call_id
 * @property {string | null} server
 * @property {string} server_tool The server's name for the tool.
 * @property {string | null} category
 * @property {string} session A label, never the session's id.
 * @property {number} time_ms
 * @property {JsonObject} [found] The answers to lookups. A unit test gives them by name.
 * @property {JsonObject} [result] In `inspect`, unless there is an `error`.
 * @property {JsonObject} [error] In `inspect`, unless there is a `result`.
 */

/**
 * @typedef {object} Limit
 * @property {string} key
 * @property {number | bigint} max
 * @property {number | string} window Seconds, or a text such as "5m".
 * @property {number | bigint} [cost]
 * @property {"session" | "caller" | "global"} [per]
 */

/**
 * @typedef {object} Extras
 * @property {JsonObject} [meta] A small object for the audit record.
 * @property {Json} [state] For the next call; null clears it. Needs the grant `state`.
 * @property {Limit[]} [limits] Taken with the policy's own. Needs the grant `limits`.
 * @property {JsonObject} [arguments] Replaces the call's. Needs the grant `rewrite_arguments`.
 * @property {JsonObject} [result] Replaces the result, from `inspect`. Needs the grant `rewrite_result`.
 */

/** @typedef {{decision: "allow" | "deny" | "require_approval", reason?: string} & Extras} Verdict */

/**
 * Tool names and resource URIs. A policy that keeps one of them from the plugin is refused.
 * @typedef {{tools?: string[], resources?: string[]}} MustSee
 */

/**
 * @template Settings
 * @typedef {object} Plugin
 * @property {string} name
 * @property {string} version
 * @property {(settings: Json) => Settings} [configure] Makes the settings, or throws to refuse the policy.
 * @property {(call: Call, settings: Settings) => Verdict} evaluate
 * @property {(call: Call, settings: Settings) => Verdict} [inspect]
 * @property {string} [description]
 * @property {("state" | "limits" | "rewrite_arguments" | "rewrite_result" | "real_paths")[]} [needs]
 * @property {JsonObject} [settings_schema]
 * @property {Kind[]} [judges] The kinds of call that the hooks receive. The default is tools alone.
 * @property {"session" | "caller"} [state_per] The default for `state.per` in the plugin's policy entry.
 * @property {(settings: Settings) => MustSee} [must_see] Returns what that entry must cover.
 */

/**
 * Gives the hooks their types. The policy's file exports the plugin as its default.
 * @template Settings
 * @param {Plugin<Settings>} plugin
 * @returns {Plugin<Settings>}
 */
export function definePlugin(plugin) {
  // A unit test calls these hooks directly, and must also fail if they catch an unanswered lookup.
  const { evaluate, inspect } = plugin;
  /** @type {(hook: Plugin<Settings>["evaluate"]) => Plugin<Settings>["evaluate"]} */
  const guard = (hook) => (call, settings) => runHook(() => hook.call(guarded, call, settings));
  /** @type {Plugin<Settings>} */
  const guarded = { ...plugin, evaluate: guard(evaluate), ...(inspect && { inspect: guard(inspect) }) };
  return Object.setPrototypeOf(guarded, Object.getPrototypeOf(plugin));
}

/**
 * A whole call for a unit test, from the members that matter to it.
 * @type {(members: Partial<Call>) => Call}
 */
export const testCall = (members) => ({
  kind: "tool",
  name: members.tool ?? "",
  tool: "",
  definition: null,
  arguments: {},
  state: null,
  caller: { id: null, groups: [], claims: {} },
  call_id: "",
  server: null,
  server_tool: members.tool ?? "",
  category: null,
  session: "",
  time_ms: 0,
  ...members,
});

/** @type {(extras?: Extras) => Verdict} */
export const allow = (extras) => ({ ...extras, decision: "allow" });

/** @type {(reason: string, extras?: Extras) => Verdict} */
export const deny = (reason, extras) => ({ ...extras, decision: "deny", reason });

/** @type {(reason: string, extras?: Extras) => Verdict} */
export const requireApproval = (reason, extras) => ({ ...extras, decision: "require_approval", reason });

/**
 * One argument, under any spelling that a lenient server would take for `name`.
 * @param {Pick<Call, "arguments">} call
 * @param {string} name
 * @returns {Json | undefined}
 */
export function argument(call, name) {
  const wanted = fold(name);
  const [key, twin] = Object.keys(call.arguments).filter((key) => fold(key) === wanted);
  if (twin !== undefined) throw new Error(`argument \`${name}\` is given under more than one spelling`);
  return key === undefined ? undefined : call.arguments[key];
}

/**
 * @param {unknown} value
 * @returns {value is JsonObject}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/**
 * Going through upper case turns U+017F into `s`; lower case turns U+212A into `k`.
 * @param {string} key
 * @returns {string}
 */
function fold(key) {
  const end = key.indexOf("\0");
  return (end < 0 ? key : key.slice(0, end)).toUpperCase().toLowerCase();
}
