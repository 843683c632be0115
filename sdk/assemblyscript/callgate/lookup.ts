// What lookups answer, and how a hook asks for one.

import { write } from "./host";
import { Json } from "./json";
import { quote } from "./text";

/** What a service answered. A status that reports an error is an answer like any other. */
export class Response {
  readonly status: i32;
  /** A JSON string if the service did not send JSON. */
  readonly body: Json;

  constructor(answer: Json) {
    this.body = answer.get("body");
    this.status = integer(answer, "status");
  }
}

/** The date and time of a call in one zone. */
export class LocalTime {
  readonly year: i32;
  readonly month: i32;
  readonly day: i32;
  readonly hour: i32;
  readonly minute: i32;
  readonly second: i32;
  /** From 1 for Monday to 7 for Sunday. */
  readonly weekday: i32;
  readonly offsetSeconds: i32;

  constructor(answer: Json) {
    this.year = integer(answer, "year");
    this.month = integer(answer, "month");
    this.day = integer(answer, "day");
    this.hour = integer(answer, "hour");
    this.minute = integer(answer, "minute");
    this.second = integer(answer, "second");
    this.weekday = integer(answer, "weekday");
    this.offsetSeconds = integer(answer, "offset_seconds");
  }
}

/**
 * Percent-encodes text, so that it stays one segment of a service's path or one value in its query.
 * It throws on "", "." and "..", since no encoding keeps those from naming another resource.
 */
export function pathSegment(text: string): string {
  if (text === "" || text === "." || text === "..") throw new Error(`"${text}" cannot be a path segment`);
  return encodeURIComponent(text)
    .replaceAll("!", "%21")
    .replaceAll("'", "%27")
    .replaceAll("(", "%28")
    .replaceAll(")", "%29")
    .replaceAll("*", "%2A");
}

/**
 * The answer to a request. A hook cannot wait, so if the answer is missing, the hook ends with the request,
 * and Callgate runs it again with the answer in its input.
 */
export function lookUp(found: Json, key: string, request: Json): Json {
  const answer = found.get(key);
  if (!answer.exists) {
    write(`{"lookup":{${quote(key)}:${request.text}}}`);
    unreachable();
  }
  return answer;
}

/** A test's answer may leave out a member, which is then zero. */
function integer(answer: Json, key: string): i32 {
  const value = answer.get(key);
  return value.exists ? i32(value.asI64()) : 0;
}
