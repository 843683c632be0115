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
  /** Any of `state`, `limits`, `rewrite_arguments`, `rewrite_result` and `real_paths`. */
  needs: string[] = [];
  settingsSchema: Json = Json.nothing();
  /** The kinds of call that the hooks receive: any of `tool`, `resource`, `prompt` and `notification`. */
  judges: string[] = ["tool"];
  /** The default for `state.per` in the plugin's policy entry: `session` or `caller`. */
  statePer: string | null = null;
  /** What that entry must cover. `configure` may fill it in. */
  readonly mustSee: MustSee = new MustSee();

  constructor(
    readonly name: string,
    readonly version: string,
    readonly evaluate: (call: Call) => Verdict,
  ) {}
}

/** Tool names and resource URIs. A policy that keeps one of them from the plugin is refused. */
export class MustSee {
  tools: string[] = [];
  resources: string[] = [];
}
