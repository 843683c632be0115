// Lookups, which read as ordinary calls.
//
// A lookup whose answer is not in the call's `found` stops the hook. Callgate then finds the answer,
// and runs the hook again from its start.

import { stringify } from "./json.js";
import { stop } from "./stop.js";

/** @import { Call, Json, JsonObject } from "./index.js" */

/** @typedef {{status: number, body: Json}} Answer The body is JSON, or else the service's text. */

/**
 * @typedef {object} LocalTime
 * @property {number} year
 * @property {number} month From 1 to 12.
 * @property {number} day
 * @property {number} hour
 * @property {number} minute
 * @property {number} second
 * @property {number} weekday From 1 for Monday to 7 for Sunday.
 * @property {number} offset_seconds How far the zone is ahead of UTC.
 */

let stubbed = true;

/**
 * Sends GET to one of the entry's `services`. Put text from the call through `pathSegment`.
 * @type {(call: Pick<Call, "found">, service: string, path: string) => Answer}
 */
export function get(call, service, path) {
  return /** @type {Answer} */ (find(call, `${service}/${path}`, { service, path }));
}

/**
 * Sends POST with a JSON body to one of the entry's `services`.
 * @type {(call: Pick<Call, "found">, service: string, path: string, body: Json) => Answer}
 */
export function post(call, service, path, body) {
  const name = `${service}/${path}`;
  const key = `${name} ${stringify(body)}`;
  // Among Callgate's own answers, the bare name belongs to a GET of the same path.
  const byName = stubbed && !Object.hasOwn(call.found ?? {}, key) && Object.hasOwn(call.found ?? {}, name);
  return /** @type {Answer} */ (find(call, byName ? name : key, { service, path, body: body ?? null }));
}

/**
 * The path with its symbolic links resolved, or null if the server is not Callgate's child.
 * Needs the grant `real_paths`.
 * @type {(call: Pick<Call, "found">, path: string) => string | null}
 */
export function realPath(call, path) {
  const answer = /** @type {{path: string | null} | null} */ (
    find(call, `real_path:${path}`, { real_path: path })
  );
  return answer?.path ?? null;
}

/**
 * The call's time in an IANA zone, such as "Asia/Tokyo".
 * @type {(call: Pick<Call, "found">, zone: string) => LocalTime}
 */
export function localTime(call, zone) {
  return /** @type {LocalTime} */ (find(call, `local_time:${zone}`, { local_time: zone }));
}

/**
 * Escapes text for use as one segment of a service's path, or as a value in its query.
 * @type {(text: string) => string}
 */
export function pathSegment(text) {
  if (typeof text !== "string") throw new TypeError(`a path segment is a string, not ${typeof text}`);
  // No escape keeps these from naming another resource.
  if (["", ".", ".."].includes(text)) throw new RangeError(`"${text}" cannot be a path segment`);
  return encodeURIComponent(text).replace(
    /[!'()*]/g,
    (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

/**
 * Declares that `found` comes from Callgate, and not from a unit test.
 * @type {() => void}
 */
export function useRealAnswers() {
  stubbed = false;
}

/** A lookup that has no answer yet. Only a unit test shows its message. */
export class Unanswered extends Error {
  /**
   * @param {string} key
   * @param {JsonObject} request
   */
  constructor(key, request) {
    super(`the lookup has no answer: add the key ${JSON.stringify(key)} to the call's \`found\``);
    this.lookup = { [key]: request };
  }
}

/** @type {(call: Pick<Call, "found">, key: string, request: JsonObject) => unknown} */
function find({ found = {} }, key, request) {
  return Object.hasOwn(found, key) ? found[key] : stop(new Unanswered(key, request));
}
