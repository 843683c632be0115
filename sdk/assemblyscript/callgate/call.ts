import { Json } from "./json";
import { LocalTime, lookUp, Response } from "./lookup";

/** One request to judge. Each part is read from the input only when it is asked for. */
export class Call {
  constructor(private readonly input: Json) {}

  /** One argument, under any spelling that a lenient server would take for `name`. */
  argument(name: string): Json {
    const wanted = fold(name);
    const members = this.arguments.members();
    let found = Json.nothing();
    for (let i = 0; i < members.length; i++) {
      if (fold(members[i].key) !== wanted) continue;
      if (found.exists) throw new Error(`argument \`${name}\` is given under more than one spelling`);
      found = members[i].value;
    }
    return found;
  }

  /**
   * Sends a GET request to one of the entry's `services`. `path` is relative to the service's URL, and may
   * have a query. Pass text from the call through `pathSegment`.
   */
  get(service: string, path: string): Response {
    return new Response(this.ask(`${service}/${path}`, serviceRequest(service, path)));
  }

  /** Like `get`, but sends a POST request with a JSON body. */
  post(service: string, path: string, body: Json): Response {
    if (!body.exists) throw new Error("the body of a POST request is missing");
    const request = serviceRequest(service, path).with("body", body);
    return new Response(this.ask(`${service}/${path} ${body.text}`, request));
  }

  /**
   * The path with its symbolic links resolved, or null if the server is not Callgate's child process.
   * It needs the grant `real_paths`.
   */
  realPath(path: string): string | null {
    const request = Json.object().with("real_path", Json.ofString(path));
    return optional(this.ask(`real_path:${path}`, request).get("path"));
  }

  /** The time of the call in an IANA zone, such as Asia/Tokyo. An unknown zone fails the call. */
  localTime(zone: string): LocalTime {
    const request = Json.object().with("local_time", Json.ofString(zone));
    return new LocalTime(this.ask(`local_time:${zone}`, request));
  }

  /** One of `tool`, `resource`, `prompt` and `notification`. */
  get kind(): string {
    return stringOr(this.input.get("kind"), "tool");
  }

  /** The tool's or prompt's name, the resource's URI, or the notification's method. */
  get name(): string {
    return stringOr(this.input.get("name"), this.tool);
  }

  /** The policy's name for the tool. It is empty for any other kind. */
  get tool(): string {
    return stringOr(this.input.get("tool"), "");
  }

  /** The tool as its server lists it. It is JSON's null if that is not known. */
  get definition(): Json {
    const definition = this.input.get("definition");
    return definition.exists ? definition : Json.ofNull();
  }

  get arguments(): Json {
    return this.input.get("arguments");
  }

  /** What the last verdict stored, or null. */
  get state(): Json {
    return this.input.get("state");
  }

  get caller(): Caller {
    return new Caller(this.input.get("caller"));
  }

  get callId(): string {
    return this.input.get("call_id").asString();
  }

  get server(): string | null {
    return optional(this.input.get("server"));
  }

  /** The server's name for the tool. */
  get serverTool(): string {
    return stringOr(this.input.get("server_tool"), "");
  }

  get category(): string | null {
    return optional(this.input.get("category"));
  }

  /** A label, never the session's id. */
  get session(): string {
    return this.input.get("session").asString();
  }

  get timeMs(): i64 {
    return this.input.get("time_ms").asI64();
  }

  /** In `inspect`, unless there is an `error`. */
  get result(): Json {
    return this.input.get("result");
  }

  /** In `inspect`, unless there is a `result`. */
  get error(): Json {
    return this.input.get("error");
  }

  private ask(key: string, request: Json): Json {
    return lookUp(this.input.get("found"), key, request);
  }
}

/** Who makes the call. */
export class Caller {
  constructor(private readonly input: Json) {}

  /** Null for a caller that is not authenticated. */
  get id(): string | null {
    return optional(this.input.get("id"));
  }

  get groups(): string[] {
    return this.input
      .get("groups")
      .elements()
      .map<string>((group: Json) => group.asString());
  }

  get claims(): Json {
    return this.input.get("claims");
  }
}

function serviceRequest(service: string, path: string): Json {
  return Json.object().with("service", Json.ofString(service)).with("path", Json.ofString(path));
}

function stringOr(value: Json, fallback: string): string {
  return value.isString ? value.asString() : fallback;
}

function optional(value: Json): string | null {
  return value.isString ? value.asString() : null;
}

/** Going through upper case turns U+017F into `s`; lower case turns U+212A into `k`. */
function fold(key: string): string {
  const end = key.indexOf("\0");
  return (end < 0 ? key : key.substring(0, end)).toUpperCase().toLowerCase();
}
