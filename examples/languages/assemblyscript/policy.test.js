import assert from "node:assert/strict";
import { test } from "node:test";
import { load } from "./callgate/testing.js";

const { evaluate, inspect } = load(new URL("spend-cap.wasm", import.meta.url));
const settings = { cap: 100 };

/** @param {string} plan */
function exportCall(plan) {
  const found = {
    "billing/customers/a%20b": { status: 200, body: { plan } },
    "billing/checks": { status: 200, body: { allowed: false } },
    'billing/checks {"plan":"pro"}': { status: 200, body: { allowed: true } },
  };
  return { tool: "export", arguments: { customer: "a b" }, found };
}

test("billing decides an export", () => {
  assert.equal(evaluate(exportCall("pro"), settings).decision, "allow");
  assert.equal(evaluate(exportCall("free"), settings).decision, "deny");
});

test("an unanswered lookup names its key", () => {
  assert.throws(() => inspect({ ...exportCall("pro"), result: {} }, settings), /billing\/embargoes\/a%20b/);
});
