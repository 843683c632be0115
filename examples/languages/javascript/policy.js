// Caps the sum of the `amount` arguments, and withholds confidential results.

import { allow, argument, definePlugin, deny, isObject, stringify } from "./callgate/index.js";

export default definePlugin({
  name: "spend-cap",
  version: "1.0.0",
  needs: ["state"],

  configure(settings) {
    const cap = isObject(settings) ? integer(settings.cap) : undefined;
    if (cap === undefined) throw new Error("`cap` must be an integer");
    return cap;
  },

  evaluate(call, cap) {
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
    return stringify(call.result).includes("CONFIDENTIAL") ? deny("confidential") : allow();
  },
});

/** @type {(value: unknown) => bigint | undefined} */
function integer(value) {
  if (typeof value === "bigint") return value;
  return typeof value === "number" && Number.isSafeInteger(value) ? BigInt(value) : undefined;
}
