// Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.
// Four tools show data and lookups.

import { allow, Call, deny, Json, Plugin, pathSegment, Verdict } from "./callgate";

let cap: i64 = 0;
const customers = new Set<string>();

function configure(settings: Json): void {
  if (!settings.get("cap").isI64) throw new Error("`cap` must be an integer");
  cap = settings.get("cap").asI64();
  const rows = settings.get("customers").elements();
  for (let i = 0; i < rows.length; i++) customers.add(rows[i].get("id").asString());
}

function evaluate(call: Call): Verdict {
  if (call.kind !== "tool") return isPrivate(call) ? deny(`${call.name} is private`) : allow();
  if (isDestructive(call)) return deny(`${call.name} is destructive`);
  if (call.tool === "crash") throw new Error("boom");
  if (call.tool === "refund") return judgeRefund(text(call, "customer"));
  if (call.tool === "export") return judgeExport(call, text(call, "customer"));
  if (call.tool === "read") return judgeRead(call, text(call, "path"));
  if (call.tool === "trade") return judgeTrade(call, text(call, "zone"));
  return judgeSpending(call);
}

function judgeRefund(customer: string): Verdict {
  return customers.has(customer) ? allow() : deny("unknown customer");
}

function judgeExport(call: Call, customer: string): Verdict {
  const account = call.get("billing", `customers/${pathSegment(customer)}`);
  if (account.status !== 200) return deny(`billing answered ${account.status}`);
  const plan = account.body.get("plan").asString();
  const check = call.post("billing", "checks", Json.object().with("plan", Json.ofString(plan)));
  return check.body.get("allowed").text === "true" ? allow() : deny(`the plan ${plan} has no exports`);
}

function judgeRead(call: Call, path: string): Verdict {
  const real = call.realPath(path);
  if (real === null) return deny("the path cannot be resolved");
  return real.endsWith("/.env") ? deny(`${real} is secret`) : allow();
}

function judgeTrade(call: Call, zone: string): Verdict {
  const now = call.localTime(zone);
  if (now.weekday <= 5 && now.hour >= 9 && now.hour < 17) return allow();
  return deny(`closed on day ${now.weekday} at ${now.hour}:${now.minute.toString().padStart(2, "0")}`);
}

function judgeSpending(call: Call): Verdict {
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

/** Gives a string argument, or "" for anything else. */
function text(call: Call, name: string): string {
  const value = call.argument(name);
  return value.isString ? value.asString() : "";
}

function isPrivate(call: Call): bool {
  return call.kind === "resource" ? call.name.startsWith("ledger://private/") : call.name === "payroll";
}

function isDestructive(call: Call): bool {
  return call.definition.get("annotations").get("destructiveHint").text === "true";
}

function inspect(call: Call): Verdict {
  if (call.kind !== "tool") return allow();
  if (call.result.text.includes("CONFIDENTIAL")) return deny("confidential");
  if (call.tool !== "export") return allow();
  const embargo = call.get("billing", `embargoes/${pathSegment(text(call, "customer"))}`);
  return embargo.status === 404 ? allow() : deny("embargoed");
}

export const plugin = new Plugin("spend-cap", "1.0.0", evaluate);
plugin.needs = ["state", "real_paths"];
plugin.judges = ["tool", "resource", "prompt"];
plugin.configure = configure;
plugin.inspect = inspect;
