import { Call } from "./call";
import { Json } from "./json";
import { Verdict } from "./verdict";

/** A plugin's hooks and description. policy.ts exports one as `plugin`. */
export class Plugin {
  /** Keeps the settings in variables for the other hooks, or throws to refuse the policy. */
  configure: ((settings: Json) => void) | null = null;
  /** Judges a call's result. */
  inspect: ((call: Call) => Verdict) | null = null;
  description: string = "";
  /** Any of `state`, `limits`, `rewrite_arguments` and `rewrite_result`. */
  needs: string[] = [];
  settingsSchema: Json = Json.nothing();

  constructor(
    readonly name: string,
    readonly version: string,
    readonly evaluate: (call: Call) => Verdict,
  ) {}
}
