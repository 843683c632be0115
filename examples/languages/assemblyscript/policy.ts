// Caps the sum of the `amount` arguments, and withholds confidential results.

import { allow, Call, deny, Json, Plugin, Verdict } from "./callgate";

let cap: i64 = 0;

function configure(settings: Json): void {
  if (!settings.get("cap").isI64) throw new Error("`cap` must be an integer");
  cap = settings.get("cap").asI64();
}

function evaluate(call: Call): Verdict {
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

function inspect(call: Call): Verdict {
  return call.result.text.includes("CONFIDENTIAL") ? deny("confidential") : allow();
}

export const plugin = new Plugin("spend-cap", "1.0.0", evaluate);
plugin.needs = ["state"];
plugin.configure = configure;
plugin.inspect = inspect;
