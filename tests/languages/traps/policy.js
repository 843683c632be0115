// Does what the tool's name says, and gives the result as its reason. test_traps.py builds this.

import https from "node:https";
import { BlockList, connect, isIP } from "node:net";
import { allow, definePlugin, deny, get, pathSegment, post } from "./callgate/index.js";
import { fail } from "./helper.js";

const MONDAY = new Date("2026-03-02T00:30:00Z");
const TOKYO = { timeZone: "Asia/Tokyo" };
const NUMBERS = [0, -0, 999.9995, 1.0005, -1234567.891, 1e21, 1e-7, 1000, 2n ** 64n, NaN, -Infinity];

const ATTEMPTS = {
  date_string: () => MONDAY.toLocaleString("en-US", TOKYO),
  date_only: () => MONDAY.toLocaleDateString("en-US", TOKYO),
  time_only: () => MONDAY.toLocaleTimeString(undefined, TOKYO),
  dates_in_array: () => [MONDAY].toLocaleString("en-US", TOKYO),
  intl: () => new Intl.DateTimeFormat("en-US", TOKYO).format(MONDAY),
  german_number: () => (1234.5).toLocaleString("de-DE"),
  currency: () => 5n.toLocaleString("en-US", { style: "currency", currency: "USD" }),
  typed_array: () => new Uint16Array([1234]).toLocaleString("de-DE"),
  compare: () => "a".localeCompare("A", undefined, { sensitivity: "base" }),
  turkish: () => "I".toLocaleLowerCase("tr"),
  english_numbers: () => NUMBERS.map((number) => number.toLocaleString("en-US")).join(" "),
  english_case: () => "Éi".toLocaleUpperCase("en-US"),
  plain_compare: () => "a".localeCompare("b"),
  normalize: () => "e\u0301\uff21".normalize("NFKC"),
  // jco rewrites this pattern, which must not cost the file its line numbers.
  letters: () => /^\p{L}+$/u.test("Zoë"),
  addresses() {
    const list = new BlockList();
    list.addSubnet("127.0.0.0", 8);
    return [isIP("::1"), list.check("127.0.0.1")];
  },
  segment: () => pathSegment("a/b ?é!*'()~"),
  fetch: () => fetch("http://127.0.0.1:9/"),
  async fetch_awaited() {
    await fetch("http://127.0.0.1:9/");
  },
  fetch_caught: () => swallow(() => fetch("http://127.0.0.1:9/")),
  socket: () => connect(9, "127.0.0.1"),
  https: () => https.get("https://127.0.0.1:9/"),
  web_socket: () => new WebSocket("ws://127.0.0.1:9/"),
  lookup_caught: (call) => swallow(() => get(call, "billing", "plans").status),
  get_then_post: (call) => [get(call, "billing", "plans").status, post(call, "billing", "plans", {}).status],
  nested_failure: () => fail(), // The outer frame.
};

function swallow(attempt) {
  try {
    return attempt();
  } catch {
    return "swallowed";
  }
}

export default definePlugin({
  name: "traps",
  version: "1.0.0",
  evaluate: (call) => (call.tool in ATTEMPTS ? deny(String(ATTEMPTS[call.tool](call))) : allow()),
});
