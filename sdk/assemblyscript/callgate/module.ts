// The module's exports, which turn JSON text into calls of policy.ts's hooks.

import { plugin } from "../policy";
import { Call } from "./call";
import { randomSeed, read, write } from "./host";
import { Json, Kind } from "./json";
import { allow } from "./verdict";

export function evaluate(length: i32): void {
  write(plugin.evaluate(new Call(begin(length))).json.text);
}

export function inspect(length: i32): void {
  const hook = plugin.inspect;
  write((hook ? hook(new Call(begin(length))) : allow()).json.text);
}

export function configure(length: i32): void {
  const settings = begin(length);
  const hook = plugin.configure;
  if (hook) hook(settings);
  else if (settings.kind !== Kind.Object || settings.members().length > 0)
    throw new Error("this plugin takes no settings");
  write("{}");
}

export function describe(_length: i32): void {
  const hooks = ["evaluate", "configure", "describe"];
  if (plugin.inspect) hooks.push("inspect");
  const statePer = plugin.statePer;
  const mustSee = Json.object()
    .with("tools", strings(plugin.mustSee.tools))
    .with("resources", strings(plugin.mustSee.resources));
  const description = Json.object()
    .with("name", Json.ofString(plugin.name))
    .with("version", Json.ofString(plugin.version))
    .with("description", Json.ofString(plugin.description))
    .with("needs", strings(plugin.needs))
    .with("hooks", strings(hooks))
    .with("judges", strings(plugin.judges))
    .with("state_per", statePer === null ? Json.nothing() : Json.ofString(statePer))
    .with("must_see", mustSee)
    .with("settings_schema", plugin.settingsSchema);
  write(description.text);
}

function begin(length: i32): Json {
  // Every call starts from the same memory, and so would draw the same numbers.
  Math.seedRandom(reinterpret<i64>(randomSeed()));
  return new Json(read(length));
}

function strings(values: string[]): Json {
  return Json.array(values.map<Json>((value: string) => Json.ofString(value)));
}
