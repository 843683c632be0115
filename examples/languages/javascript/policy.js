// Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results.

import { allow, argument, definePlugin, deny, isObject, stringify } from "./callgate/index.js";

/** @import { Call } from "./callgate/index.js" */

export default definePlugin({
  name: "spend-cap",
  version: "1.0.0",
  needs: ["state"],
  judges: ["tool", "resource", "prompt"],

  configure(settings) {
    const cap = isObject(settings) ? integer(settings.cap) : undefined;
    if (cap === undefined) throw new Error("`cap` must be an integer");
    return cap;
  },

  evaluate(call, cap) {
    if (call.kind !== "tool") return isPrivate(call) ? deny(`${call.name} is private`) : allow();
    if (isDestructive(call)) return deny(`${call.name} is destructive`);
    if (call.tool === "crash") throw new Error("boom");
    const given = argument(call, "amount");
    if (given === undefined) return allow();
    const amount = integer(given);
    if (amount === undefined || amount < 0n) return deny("amount must be a whole number");
    const spent = amount + (integer(isObject(call.state) ? call.state.spent : 0) ?? 0n);
    if (spent > cap) return deny(`over the cap of ${cap} for ${call.tool}`);
    return allow({ state: { spent } });
  },

  inspect(call) {
    if (call.kind !== "tool") return allow();
    return stringify(call.result).includes("CONFIDENTIAL") ? deny("confidential") : allow();
  },
});

/** @type {(call: Call) => boolean} */
function isPrivate({ kind, name }) {
  return kind === "resource" ? name.startsWith("ledger://private/") : name === "payroll";
}

/** @type {(call: Call) => boolean} */
function isDestructive({ definition }) {
  return isObject(definition?.annotations) && definition.annotations.destructiveHint === true;
}

/** @type {(value: unknown) => bigint | undefined} */
function integer(value) {
  if (typeof value === "bigint") return value;
  return typeof value === "number" && Number.isSafeInteger(value) ? BigInt(value) : undefined;
}
