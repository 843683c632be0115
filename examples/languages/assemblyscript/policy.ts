// Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.

import { allow, Call, deny, Json, Plugin, Verdict } from "./callgate";

let cap: i64 = 0;

function configure(settings: Json): void {
  if (!settings.get("cap").isI64) throw new Error("`cap` must be an integer");
  cap = settings.get("cap").asI64();
}

function evaluate(call: Call): Verdict {
  if (call.kind !== "tool") return isPrivate(call) ? deny(`${call.name} is private`) : allow();
  if (isDestructive(call)) return deny(`${call.name} is destructive`);
  if (call.tool === "crash") throw new Error("boom");
  const amount = call.argument("amount");
  if (!amount.exists) return allow();
  if (!amount.isInteger || amount.asF64() < 0) return deny("amount must be a whole number");
  const stored = call.state.get("spent");
  const spent: i64 = stored.exists ? stored.asI64() : 0;
  // A difference, because the sum could overflow.
  if (!amount.isI64 || spent > cap || amount.asI64() > cap - spent) {
    return deny(`over the cap of ${cap} for ${call.tool}`);
  }
  return allow().withState(Json.object().with("spent", Json.ofI64(spent + amount.asI64())));
}

function isPrivate(call: Call): bool {
  return call.kind === "resource" ? call.name.startsWith("ledger://private/") : call.name === "payroll";
}

function isDestructive(call: Call): bool {
  return call.definition.get("annotations").get("destructiveHint").text === "true";
}

function inspect(call: Call): Verdict {
  if (call.kind !== "tool") return allow();
  return call.result.text.includes("CONFIDENTIAL") ? deny("confidential") : allow();
}

export const plugin = new Plugin("spend-cap", "1.0.0", evaluate);
plugin.needs = ["state"];
plugin.judges = ["tool", "resource", "prompt"];
plugin.configure = configure;
plugin.inspect = inspect;
