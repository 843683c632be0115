/** The cards of held calls: what they show, when they go, standing approvals, and notifications. */

import assert from "node:assert/strict";
import { test } from "node:test";
import { answer } from "../typescript/harness.ts";
import { button, card, POLICY, row, setUp } from "./fixture.ts";

const TERM = "How long to approve for";

/** A policy whose plugin holds every call with this verdict. */
function holding(verdict: object) {
  const json = JSON.stringify({ decision: "require_approval", ...verdict });
  const module = `(module
    (import "callgate_v1" "write_output" (func $write (param i32 i32)))
    (memory (export "memory") 1)
    (data (i32.const 0) "{}")
    (data (i32.const 8) ${JSON.stringify(json)})
    (func (export "configure") (param i32) (call $write (i32.const 0) (i32.const 2)))
    (func (export "evaluate") (param i32) (call $write (i32.const 8) (i32.const ${json.length}))))`;
  return ['version: "1"\nplugins: [{path: hold.wat}]\n', { files: { "hold.wat": module } }] as const;
}

test("a standing approval is given, listed, used and revoked", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  const first = call("run_command", { command: "npm test" });
  await page.getByLabel(TERM).selectOption("Always");
  await page.getByText("with the same arguments, nobody will be asked").waitFor();
  await page.getByRole(...button("Approve")).click();
  answer(await first);

  const standing = page.locator(".standing", { hasText: "npm test" });
  await standing.getByText("Always").waitFor();
  answer(await call("run_command", { command: "npm test" }));
  await row(page, "with a standing approval").first().waitFor();
  call("run_command", { command: "npm publish" });
  await card(page, "npm publish").waitFor();

  await standing.getByRole(...button("Revoke")).click();
  await page.locator("#standing").waitFor({ state: "hidden" });
  call("run_command", { command: "npm test" });
  await page.locator(".request:not(.closed)", { hasText: "npm test" }).waitFor();
});

test("a rule's hold can be approved for any arguments, for a time", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  const first = call("run_command", { command: "one" });
  await page.getByLabel(TERM).selectOption("For 1 h");
  await page.getByLabel("With any arguments").check();
  await page.getByRole(...button("Approve")).click();
  answer(await first);
  await page.locator(".standing", { hasText: /Any arguments.*Until / }).waitFor();
  answer(await call("run_command", { command: "two" }));
});

test("a plugin's hold cannot be approved for any arguments", async (t) => {
  const { page, link, call } = await setUp(t, ...holding({ reason: "It runs code" }));
  await page.goto(link);
  call("run_command");
  await page.getByLabel(TERM).selectOption("For this session");
  assert.equal(await page.getByLabel("With any arguments").count(), 0);
});

test("a dangerous call says so, and can be approved only once", async (t) => {
  const { page, link, call } = await setUp(
    t,
    ...holding({ reason: "It deletes all", meta: { dangerous: true } }),
  );
  await page.goto(link);
  call("run_command");
  await card(page, "It deletes all").getByText("Dangerous", { exact: true }).waitFor();
  assert.equal(await page.getByLabel(TERM).isVisible(), false);
});

test("an approver is offered no more than the policy's remember", async (t) => {
  const token = "token-of-ann-0123456789";
  const policy = `${POLICY}callers: {ann: {token: ${token}}}\napprovals: {approvers: [ann], remember: 2h}\n`;
  const { page, link, call } = await setUp(t, policy, { approvers: true });
  await page.goto(link.replace(/#.*/, `#token=${token}`));
  const result = call("run_command");
  await page.getByLabel(TERM).selectOption("For 2 h");
  const offered = await page.getByLabel(TERM).locator("option").allTextContents();
  assert.deepEqual(offered, ["Just once", "For this session", "For 1 h", "For 2 h"]);
  await page.getByRole(...button("Approve")).click();
  answer(await result);
  await page.locator(".standing", { hasText: "Given by ann" }).waitFor();
});

test("a held call raises one notification, without its arguments, which goes when it is answered", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.addInitScript(`window.raised = [];
    window.Notification = class extends EventTarget {
      static permission = "default";
      static async requestPermission() { return (this.permission = "granted"); }
      constructor(title, { body }) { super(); raised.push(Object.assign(this, { title, body })); }
      close() { this.closed = true; }
    };`);
  await page.goto(link);
  await page.getByRole(...button("Notify me")).click();
  await page.getByRole(...button("Notify me")).waitFor({ state: "hidden" });
  await page.evaluate('Object.defineProperty(document, "hidden", { value: true }), null');

  call("run_command", { command: "a private matter" });
  await page.getByRole(...button("Refuse")).click();
  await page.locator(".request").waitFor({ state: "detached" });
  assert.deepEqual(await page.evaluate("raised.map(({ title, body, closed }) => [title, body, closed])"), [
    ["run_command needs approval", "Commands need a person", true],
  ]);
});

test("an answered card clears under the pointer and the keyboard's focus", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.goto(link);
  call("run_command", { command: "by pointer" });
  await page.getByRole(...button("Approve")).click();
  await page.getByText("Nothing is waiting.").waitFor();

  call("run_command", { command: "by keyboard" });
  await page.getByLabel("Reason for refusing").fill("No");
  await page.getByRole("button", { name: "Refuse", disabled: false }).waitFor();
  await page.keyboard.press("Enter");
  await page.getByText("Nothing is waiting.").waitFor();
  assert.equal(await page.evaluate("document.activeElement.id"), "approvals");
});

test("a hundred closed cards do not hide a new one", async (t) => {
  const { page, link, call } = await setUp(t);
  const request = (id: number) => ({
    ...{ id: `request-${id}`, kind: "tool", tool: "old", arguments_text: "{}", reason: "", objections: [] },
    ...{
      dangerous: false,
      server: "",
      server_details: "",
      caller: "",
      created_ms: 0,
      expires_ms: 0,
      terms: [],
    },
  });
  const approvals = Array.from({ length: 100 }, (_, id) => request(id));
  await page.route("**/api/approvals", (route) => route.fulfill({ json: { now_ms: 0, approvals } }));
  await page.goto(link);
  await page.locator(".request").first().hover();
  call("run_command", { command: "the new one" });
  await page.unrouteAll({ behavior: "wait" });
  await card(page, "the new one").waitFor();
  await page.locator(".request").nth(1).waitFor({ state: "detached" });
});

test("a long argument scrolls inside its card, which says so", async (t) => {
  const { page, link, call } = await setUp(t);
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(link);
  call("run_command", { command: `${"echo line\n".repeat(500)}${"x".repeat(5000)}` });
  await page.getByText("scroll them to read the rest").waitFor();
  const box = await page.locator(".request .what").boundingBox();
  assert.ok(box && box.height < 740 && box.x + box.width <= 360, JSON.stringify(box));
  await page.locator(".request .json").evaluate((block) => block.scrollTo(0, 100));
  assert.ok((await page.locator(".request .json").evaluate((block) => block.scrollTop)) > 0);
});

test("ordinary writing is not marked, and look-alikes are", async (t) => {
  const { page, link, call } = await setUp(t);
  const ordinary = [
    "José’s café — 9–5, “naïve” … 20 €, Größe, Łódź, İstanbul’da ılık, Tiếng Việt, re\u0301sume\u0301.pdf",
    "Привет, а\tс вами Ольга. Καλημέρα. 東京のAPIキー、です。 안녕 שלום مرحبا नमस्ते 5μs ❤️ 👩‍💻 → ✓",
    "★ №5, ⌘K, −3 °C, well‑known – and —dijo ella— more",
  ];
  const odd = {
    "p\u0430ypal": "\u0430",
    "\u0455\u0441\u0440": "\u0455\u0441\u0440",
    "Это \u0430\u0440\u0440.com": "\u0430\u0440\u0440",
    "https://exámple.com/café ann@bü.de": "áü",
    "\uff52m \u{1d42b}m \u0261it a\u2215b": "\uff52\u{1d42b}\u0261\u2215",
    "echo “a; b”": "“”",
    "rsync –dry-run -−delete": "–−",
  };
  call("run_command", { ordinary });
  await page.goto(link);
  await card(page, "José").waitFor();
  assert.deepEqual(await page.locator(".request mark").allTextContents(), []);

  call("run_command", { odd: Object.keys(odd) });
  await page.getByText("may not be what they look like").waitFor();
  const marked = (await page.locator(".request mark").allTextContents()).map((text) => [...text][0]);
  assert.equal(marked.join(""), Object.values(odd).join(""));
});
