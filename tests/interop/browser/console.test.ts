/** The console's page, in Chromium, against the real binary. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer, denial, POLICY_VIOLATION, text } from "../typescript/harness.ts";
import { button, card, POLICY, setUp } from "./fixture.ts";

test("an approved call runs, and the log says who approved", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  await page.getByText("Nothing is waiting.").waitFor();
  assert.equal(new URL(page.url()).hash, "");

  const result = call("run_command", { command: "make deploy" });
  await card(page, "make deploy").getByText("Commands need a person").waitFor();
  assert.equal(await page.title(), "(1) Callgate");
  await page.getByRole(...button("Approve")).click();
  assert.equal(answer(await result), 'the server got {"command":"make deploy"}');

  await page.locator(".call summary", { hasText: /Approved by.* m?s$/ }).click();
  await page.locator(".call dd", { hasText: "The server answered" }).waitFor();
});

test("a held resource read shows its URI and kind, and resources and prompts are among the calls", async (t) => {
  const uri = "file:///srv/reports/2026.txt";
  const policy = `${POLICY}resources:\n  "file:///srv/reports/*": {action: require_approval}\n`;
  const { page, link, request } = await setUp(t, policy);
  await page.goto(link);

  const read = request("resources/read", JSON.stringify({ uri }));
  await card(page, uri)
    .getByText(/^resource$/i)
    .first()
    .waitFor();
  await card(page, uri)
    .getByRole(...button("Approve"))
    .click();
  assert.notEqual((await read).code, POLICY_VIOLATION);
  assert.equal((await request("prompts/get", '{"name":"payroll"}')).code, POLICY_VIOLATION);

  for (const [name, kind, decision] of [
    [uri, /^resource$/i, "Allowed"],
    ["payroll", /^prompt$/i, "Denied"],
  ] as const) {
    const row = page.locator(".call summary", { hasText: name });
    await row.getByText(kind).waitFor();
    await row.getByText(decision, { exact: true }).waitFor();
  }
});

test("a reason typed by keyboard outlasts updates, and reaches the agent", async (t) => {
  const { page, link, call } = await setUp(t);
  const result = call("run_command", { command: "drop it" });
  await page.goto(link);
  await page.getByLabel("Reason for refusing").focus();
  await page.keyboard.type("Not on ");
  call("run_command", { command: "another" });
  await card(page, "another").waitFor();
  await page.keyboard.type("a Friday");
  await card(page, "drop it").getByRole("button", { name: "Refuse", disabled: false }).waitFor();
  await page.keyboard.press("Enter");

  assert.equal(denial(await result), "approval_refused");
  assert.match(text(await result), /Not on a Friday/);
});

test("a request answered elsewhere keeps its place under the pointer", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  for (const command of ["first", "second"]) {
    call("run_command", { command });
    await card(page, command).waitFor();
  }
  await card(page, "first")
    .getByRole(...button("Approve"))
    .hover();
  const place = await card(page, "second").boundingBox();

  const { origin, hash } = new URL(link);
  const headers = { Authorization: `Bearer ${hash.replace("#token=", "")}` };
  const { approvals } = await (await page.request.get(`${origin}/api/approvals`, { headers })).json();
  await page.request.post(`${origin}/api/approvals/${approvals[0].id}/deny`, { headers, data: {} });
  await card(page, "first").getByText("No longer waiting").waitFor();
  assert.deepEqual(await card(page, "second").boundingBox(), place);
  assert.equal(
    await card(page, "first")
      .getByRole(...button("Approve"))
      .isDisabled(),
    true,
  );
});

test("markup stays text, digits stay whole and hidden characters show", async (t) => {
  const { page, link, call } = await setUp(t);
  const markup = "<img src=x onerror=alert(1)>";
  await call(markup);
  call("run_command", `{"a":"${markup}","b":12345678901234567891,"c":"p\u0430y\u202e\u200b","d":"\\u0072m"}`);
  await page.goto(link);

  assert.deepEqual((await page.locator(".request .json").textContent())?.split("\n"), [
    "{",
    `  "a": "${markup}",`,
    '  "b": 12345678901234567891,',
    '  "c": "p\u0430U+0430yU+202EU+200B",',
    '  "d": "rm"',
    "}",
  ]);
  assert.equal(await page.locator(".call .tool").textContent(), markup);
  assert.equal(await page.locator("main img").count(), 0);
});

test("calls, the chart and limits update live; calls can be paged and filtered", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  await page.getByText("No calls yet.").waitFor();
  for (const to of ["ann", "bob", "cyd"]) await call("send_email", { to });
  await page.locator(".call").nth(2).waitFor();
  assert.deepEqual(await page.locator(".call .badge").allTextContents(), ["Denied", "Allowed", "Allowed"]);
  await page.locator("#limits").getByText("2 of 2 in 1 d").waitFor();
  await page.locator("#chart rect.bad").waitFor();
  assert.deepEqual(await page.locator(".totals b").allTextContents(), ["2", "1", "0"]);

  for (let i = 0; i < 25; i++) await call(`unlisted_${i}`);
  await page.locator(".tool", { hasText: "unlisted_24" }).waitFor();
  await page.getByRole(...button("Older")).click();
  await page.getByText("Page 2").waitFor();
  await page.locator(".call").nth(3).waitFor({ state: "detached" });
  assert.deepEqual(await page.locator(".tool").allTextContents(), Array(3).fill("send_email"));

  await page.getByLabel("Search calls").fill("cyd");
  await page.locator(".call").nth(1).waitFor({ state: "detached" });
  assert.equal(await page.locator(".call .badge").textContent(), "Denied");
  await page.getByLabel("Decision").selectOption("allow");
  await page.getByText("No call matches.").waitFor();
});

test("a failed reload raises a banner until it is mended, on a phone too", async (t) => {
  const { page, link, setPolicy } = await setUp(t);
  await page.setViewportSize({ width: 360, height: 700 });
  await page.goto(link);
  setPolicy(`${POLICY}defualt: allow\n`);
  const banner = page.getByRole("alert").filter({ hasText: "A reload failed" });
  await banner.waitFor();
  assert.match(await page.locator(".proxy pre").innerText(), /defualt/);
  assert.equal(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
  setPolicy(POLICY);
  await banner.waitFor({ state: "hidden" });
});

test("no token gets nothing", async (t) => {
  const { page, link, call } = await setUp(t);
  await call("send_email", { to: "ann" });
  const { origin, hash } = new URL(link);
  for (const path of ["me", "approvals", "standing", "calls", "summary?span=60", "status"]) {
    assert.equal((await page.request.get(`${origin}/api/${path}`)).status(), 401, path);
  }
  await page.goto(origin);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.locator("#sign-in-error").waitFor();
  assert.doesNotMatch(await page.content(), /send_email/);

  await page.getByLabel("Token").fill(hash.replace("#token=", ""));
  await page.keyboard.press("Enter");
  await page.locator(".tool", { hasText: "send_email" }).waitFor();
  await page.getByRole(...button("Sign out")).click();
  await page.getByText("You have signed out.").waitFor();
  assert.doesNotMatch(await page.content(), /send_email/);
});

test("a scanned server shows as text, with what the policy does, and can be searched", async (t) => {
  const { page, link, scan } = await setUp(t);
  await page.goto(link);
  await page.getByText("No server has been scanned.").waitFor();

  scan([
    { name: "run_command", description: "Runs a shell command.", inputSchema: { type: "object" } },
    { name: "get_<b>notes</b>", description: "Gets\u200b the notes.", inputSchema: { type: "object" } },
  ]);
  await page.locator(".offered", { hasText: /run_command.*execute.*approval/i }).waitFor();
  await page.locator(".offered", { hasText: "get_<b>notes</b>" }).locator(".error").first().waitFor();
  assert.equal(await page.locator(".server b").count(), 0);

  await page.getByLabel("Search servers").fill("RUN_COMMAND");
  assert.deepEqual(await page.locator(".offered code").allTextContents(), ["run_command"]);
  await page.getByLabel("Search servers").fill("no-such-tool");
  await page.getByText("No server or tool matches.").waitFor();
});

test("Servers says where the treatment depends on the caller", async (t) => {
  const policy = `version: "1"
default: deny
hide: [{tool: secret, except: [ann]}]
tools: {listed: {for: [ann]}, secret: {}, open: {}}
`;
  const { page, link, scan } = await setUp(t, policy);
  scan(["listed", "secret", "open"].map((name) => ({ name, inputSchema: { type: "object" } })));
  await page.goto(link);
  await page.locator(".offered").nth(2).waitFor();
  const personal = page.locator(".offered", { hasText: "depends on the caller" });
  assert.deepEqual((await personal.locator("code").allTextContents()).sort(), ["listed", "secret"]);
});
