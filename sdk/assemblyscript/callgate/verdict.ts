import { Json } from "./json";

/** No objection. */
export function allow(): Verdict {
  return new Verdict(new Json('{"decision":"allow"}'));
}

/** Stops the call or withholds the result. The agent reads `reason`. */
export function deny(reason: string): Verdict {
  return new Verdict(new Json('{"decision":"deny"}').with("reason", Json.ofString(reason)));
}

/** Holds the call for a person, who reads `reason`. */
export function requireApproval(reason: string): Verdict {
  return new Verdict(new Json('{"decision":"require_approval"}').with("reason", Json.ofString(reason)));
}

/** What a hook decides. Each `with*` method gives a new verdict. */
export class Verdict {
  constructor(readonly json: Json) {}

  /** Adds a small object to the audit record. */
  withMeta(meta: Json): Verdict {
    return new Verdict(this.json.with("meta", meta));
  }

  /** Stores JSON for the next call; null clears it. Needs the grant `state`. */
  withState(state: Json): Verdict {
    return new Verdict(this.json.with("state", state));
  }

  /** Takes one more limit together with the policy's own. Needs the grant `limits`. */
  withLimit(limit: Limit): Verdict {
    const limits = this.json.get("limits").elements();
    limits.push(limit.toJson());
    return new Verdict(this.json.with("limits", Json.array(limits)));
  }

  /** Replaces the call's arguments. Needs the grant `rewrite_arguments`. */
  withArguments(replacement: Json): Verdict {
    return new Verdict(this.json.with("arguments", replacement));
  }

  /** Replaces the result, from `inspect`. Needs the grant `rewrite_result`. */
  withResult(replacement: Json): Verdict {
    return new Verdict(this.json.with("result", replacement));
  }
}

/** At most `max` in any `windowSeconds`, counted `per` session, caller or global. */
export class Limit {
  constructor(
    readonly key: string,
    readonly max: i64,
    readonly windowSeconds: i64,
    readonly per: string = "session",
    readonly cost: Json = Json.nothing(),
  ) {}

  toJson(): Json {
    return Json.object()
      .with("key", Json.ofString(this.key))
      .with("max", Json.ofI64(this.max))
      .with("window", Json.ofI64(this.windowSeconds))
      .with("per", Json.ofString(this.per))
      .with("cost", this.cost);
  }
}
