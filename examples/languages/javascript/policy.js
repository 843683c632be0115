// Caps the sum of `amount`, checks some tools against data and lookups, and withholds some results.

import {
  allow,
  argument,
  definePlugin,
  deny,
  get,
  isObject,
  localTime,
  pathSegment,
  post,
  realPath,
  stringify,
} from "./callgate/index.js";

/** @import { Call } from "./callgate/index.js" */

export default definePlugin({
  name: "spend-cap",
  version: "1.0.0",
  needs: ["state", "real_paths"],
  judges: ["tool", "resource", "prompt"],

  configure(settings) {
    const cap = isObject(settings) ? integer(settings.cap) : undefined;
    if (cap === undefined) throw new Error("`cap` must be an integer");
    const rows = isObject(settings) && Array.isArray(settings.customers) ? settings.customers : [];
    return { cap, customers: new Set(rows.map((row) => (isObject(row) ? row.id : undefined))) };
  },

  evaluate(call, { cap, customers }) {
    if (call.kind !== "tool") return isPrivate(call) ? deny(`${call.name} is private`) : allow();
    if (isDestructive(call)) return deny(`${call.name} is destructive`);
    if (call.tool === "crash") throw new Error("boom");
    const reason = objection(call, customers);
    if (reason) return deny(reason);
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
    if (stringify(call.result).includes("CONFIDENTIAL")) return deny("confidential");
    if (call.tool !== "export") return allow();
    const embargo = get(call, "billing", `embargoes/${pathSegment(text(call, "customer"))}`);
    return embargo.status === 404 ? allow() : deny("embargoed");
  },
});

/** @type {(call: Call, customers: Set<unknown>) => string | undefined} */
function objection(call, customers) {
  switch (call.tool) {
    case "refund":
      return customers.has(text(call, "customer")) ? undefined : "unknown customer";
    case "export": {
      const customer = get(call, "billing", `customers/${pathSegment(text(call, "customer"))}`);
      if (customer.status !== 200) return `billing answered ${customer.status}`;
      const plan = isObject(customer.body) ? customer.body.plan : undefined;
      const { body } = post(call, "billing", "checks", { plan });
      return isObject(body) && body.allowed === true ? undefined : `the plan ${plan} has no exports`;
    }
    case "read": {
      const path = realPath(call, text(call, "path"));
      if (path === null) return "the path cannot be resolved";
      return path.endsWith("/.env") ? `${path} is secret` : undefined;
    }
    case "trade": {
      const { weekday, hour, minute } = localTime(call, text(call, "zone"));
      const open = weekday <= 5 && hour >= 9 && hour < 17;
      return open ? undefined : `closed on day ${weekday} at ${hour}:${String(minute).padStart(2, "0")}`;
    }
    default:
      return undefined;
  }
}

/** @type {(call: Call, name: string) => string} */
function text(call, name) {
  const value = argument(call, name);
  return typeof value === "string" ? value : "";
}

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
