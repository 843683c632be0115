/** What the console says of past calls and of limits, and how calls are found. */

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { answer, denial } from "../typescript/harness.ts";
import { button, card, POLICY, row, setUp } from "./fixture.ts";

const totals = (page: Page, allowed: number, denied: number, held: number) =>
  page.locator(".totals", { hasText: new RegExp(`^${allowed}allowed${denied}denied${held}held$`) }).waitFor();

/** Waits until the list has these tools and no others. */
async function listed(page: Page, ...tools: string[]) {
  const inOrder = tools.map((tool) => `.call:has(.tool:text-is("${tool}"))`).join(" + ");
  const list = tools.length ? `#rows:has(> ${inOrder})` : "#rows";
  await page.locator(`${list}:not(:has(> :nth-child(${tools.length + 1})))`).waitFor({ state: "attached" });
}

test("a held call counts as held, and a cancelled one is no denial", async (t) => {
  const { page, link, call, cancelLast } = await setUp(t);
  await page.goto(link);
  const approved = call("run_command", { command: "first" });
  await totals(page, 0, 0, 1);
  await page.getByRole(...button("Approve")).click();
  answer(await approved);
  call("run_command", { command: "second" });
  await card(page, "second").waitFor();
  cancelLast();
  await row(page, "run_command").getByText("Cancelled", { exact: true }).waitFor();
  await totals(page, 1, 0, 2);
  await page.getByRole("img", { name: /The tallest bar has [12] calls/ }).waitFor();
  const badge = row(page, "Cancelled").locator(".badge");
  assert.ok(await badge.evaluate((it) => it.scrollWidth <= it.clientWidth), "the word is cut off");
  await page.getByText("Nothing was denied in this time.").waitFor();

  await call("unlisted");
  await page.getByLabel("Decision").selectOption("Denied");
  await listed(page, "unlisted");
  await page.getByLabel("Decision").selectOption("Held");
  await listed(page, "run_command", "run_command");
});

test("a late answer shows without a retry", async (t) => {
  const { page, link, call } = await setUp(t, `${POLICY}approvals: {hold: 0s}\n`);
  assert.equal(denial(await call("run_command")), "approval_pending");
  await page.goto(link);
  await row(page, "Held").waitFor();
  await page.getByLabel("Reason for refusing").fill("Not today");
  await page.getByRole(...button("Refuse")).click();
  await row(page, /Refused by \S+ after .*: Not today/).waitFor();
  await totals(page, 0, 0, 1);
});

test("a refusal names who refused", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  call("run_command");
  await page.getByLabel("Reason for refusing").fill("No: it is Friday");
  await page.getByRole(...button("Refuse")).click();
  const me = (await page.locator("#me").innerText()).replace(" (admin)", "");
  await row(page, `Refused by ${me}: No: it is Friday`).waitFor();
});

test("a slow call keeps its outcome, however much is recorded meanwhile", async (t) => {
  const server = [process.execPath, join(import.meta.dirname, "slow-server.ts")];
  const { page, link, call } = await setUp(t, `${POLICY}  slow: {}\n  finish: {}\n`, { server });
  await page.goto(link);
  const slow = call("slow");
  await listed(page, "slow");
  for (let i = 0; i < 3; i++) await call("unlisted", { filler: "x".repeat(600_000) });
  await Promise.all([slow, call("finish")]);
  await row(page, /slow.*The tool reported an error/).waitFor();
});

test("search ignores case, takes several words, and matches what the rows show", async (t) => {
  const { page, link, call } = await setUp(t);
  await call("send_email", { to: "Élodie", file: "C:\\Users\\notes" });
  await call("drop_table", { name: "users" });
  const approved = call("run_command");
  await page.goto(link);
  await page.getByRole(...button("Approve")).click();
  await approved;
  for (const [words, ...tools] of [
    ["ÉLODIE", "send_email"],
    ["USERS  denied", "drop_table"],
    ["approved by", "run_command"],
    ["c:\\users allowed", "send_email"],
    ["`drop_table` policy", "drop_table"],
    ["decision"],
    ["Users", "drop_table", "send_email"],
  ]) {
    await page.getByLabel("Search calls").fill(words ?? "");
    await listed(page, ...tools);
  }
});

test("filters survive a reload", async (t) => {
  const { page, link, call } = await setUp(t);
  for (const tool of ["send_email", "drop_a", "drop_b"]) await call(tool, { note: "a&b #c" });
  await page.goto(link);
  await page.getByLabel("Search calls").fill("a&b #c");
  await page.getByLabel("Tool, prompt or URI").fill("*_a");
  await page.getByLabel("Decision").selectOption("deny");
  await page.getByLabel("Time span").selectOption("86400");
  await page.reload();
  await listed(page, "drop_a");
  const values = ["Search calls", "Decision", "Time span"].map((label) =>
    page.getByLabel(label).inputValue(),
  );
  assert.deepEqual(await Promise.all(values), ["a&b #c", "deny", "86400"]);
  assert.doesNotMatch(page.url(), /token/);
});

test("a phone shows the top of the next page", async (t) => {
  const { page, link, call } = await setUp(t);
  for (let i = 0; i < 50; i++) await call(`tool_${i}`);
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(link);
  for (const [turn, first] of [
    ["Older", "tool_24"],
    ["Newer", "tool_49"],
  ] as const) {
    await page.getByRole(...button(turn)).click();
    const box = await row(page, first).boundingBox();
    assert.ok(box && box.y > 0 && box.y + box.height < 740, JSON.stringify(box));
  }
});

test("Limits shows what is enforced now, and whose limit it is", async (t) => {
  const limit = (max: number, more: string) => `{rate_limit: {max: ${max}, window: 1h, ${more}}}`;
  const policy = (tools: string) => `version: "1"\ntools: {${tools}}\n`;
  const shared = `a: ${limit(4, "per: global, key: all")}, b: ${limit(8, "per: global, key: all")}`;
  const { page, link, call, setPolicy } = await setUp(
    t,
    policy(`${shared}, own: ${limit(2, "per: caller")}`),
  );
  const shows = (text: string) => page.locator("#limits", { hasText: new RegExp(`^${text}$`) }).waitFor();
  for (const tool of ["a", "own"]) await call(tool);
  await page.goto(link);
  await shows("own1 of 2 in 1 hCaller anonymousa1 of 4 in 1 hAll callersb1 of 8 in 1 hAll callers");
  setPolicy(policy(`own: ${limit(9, "per: caller")}`));
  await shows("own1 of 9 in 1 hCaller anonymous");
});

test("past 200 counters, Limits starts with the fullest and says how many it leaves off", async (t) => {
  const policy = 'version: "1"\ntools: {read: {rate_limit: {max: 3, window: 1h, per: [args.file]}}}\n';
  const { page, link, call } = await setUp(t, policy);
  for (const file of [0, 0, ...Array(210).keys()]) await call("read", { file });
  await page.goto(link);
  await page.getByText("And 10 more").waitFor();
  assert.match(await page.locator("#limits .meter").first().innerText(), /3 of 3.*args\.file/s);
});
