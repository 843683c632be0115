/** The console when its policy, its process or its store fails. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { answer } from "../typescript/harness.ts";
import { button, POLICY, row, setUp } from "./fixture.ts";

const ANN = "token-of-ann-0123456789";
const team = (approver: string) =>
  `${POLICY}callers: {ann: {token: ${ANN}}, bob: {token: token-of-bob-0123456789}}\napprovals: {approvers: [${approver}]}\n`;
const asAnn = (link: string) => link.replace(/#.*/, `#token=${ANN}`);

async function isLive(page: Page) {
  await page.getByText("Nothing is waiting.").waitFor();
  await page.getByText("Live", { exact: true }).waitFor();
}

async function isStale(page: Page) {
  await page.getByText("This page may be out of date").waitFor();
  await page.getByText("cannot tell whether a call is waiting").waitFor();
  assert.doesNotMatch(await page.locator("main").innerText(), /\bLive\b|Nothing is waiting/);
}

test("an approver still signs in and answers while the policy is broken", async (t) => {
  const { page, link, call, setPolicy } = await setUp(t, team("ann"), { approvers: true });
  setPolicy("tools: [");
  await page.goto(asAnn(link));
  await page.getByText("A reload failed").waitFor();
  const result = call("run_command");
  await page.getByRole(...button("Approve")).click();
  answer(await result);
  await row(page, "Approved by ann").waitFor();
});

test("the console starts on a broken policy, and lets approvers in once it is mended", async (t) => {
  const { page, startConsole, setPolicy } = await setUp(t, team("ann"), { approvers: true });
  setPolicy("tools: [");
  const { link } = await startConsole();
  await page.goto(link);
  await page.getByText("A reload failed").waitFor();
  await page.goto(asAnn(link));
  await page.getByText("only the admin can sign in").waitFor();
  setPolicy(team("ann"));
  await page.reload();
  await isLive(page);
});

test("a page whose console hangs or has stopped is not live", async (t) => {
  const { page, link, served } = await setUp(t);
  await page.goto(link);
  await isLive(page);
  served.child.kill("SIGSTOP");
  await isStale(page);
  served.child.kill("SIGCONT");
  await isLive(page);
  await served.stop();
  await isStale(page);
});

test("signing out says why: the console restarted, or the approver was removed", async (t) => {
  const { page, link, served, startConsole, setPolicy } = await setUp(t, team("ann"), { approvers: true });
  await page.goto(link);
  await isLive(page);
  await served.stop();
  await startConsole(new URL(link).port);
  await page.getByText(/You were signed out: .*open the new link/).waitFor();

  await page.getByLabel("Token").fill(ANN);
  await page.keyboard.press("Enter");
  await isLive(page);
  setPolicy(team("bob"));
  await page.getByText("You were signed out: you are not one of this policy's approvers").waitFor();
});

test("on Redis, the console answers, remembers, searches, and notices when the store hangs", async (t) => {
  const { page, link, call, redis } = await setUp(t, `${POLICY}approvals: {hold: 0s}\n`, { redis: true });
  await page.goto(link);
  await call("send_email", { to: "ann" });
  await page.locator("#limits").getByText("1 of 2 in 1 d").waitFor();

  await call("run_command", { command: "make" });
  await page.getByLabel("How long to approve for").selectOption("Always");
  await page.getByRole(...button("Approve")).click();
  await row(page, /Approved by \S+ after/).waitFor();
  for (let i = 0; i < 2; i++) answer(await call("run_command", { command: "make" }));
  await page.getByRole(...button("Revoke")).click();
  await page.locator("#standing").waitFor({ state: "hidden" });

  await page.getByLabel("Search calls").fill("ANN allowed");
  await page.locator(".call").nth(1).waitFor({ state: "detached" });
  await row(page, "send_email").waitFor();

  await isLive(page);
  redis?.child.kill("SIGSTOP");
  await isStale(page);
  redis?.child.kill("SIGCONT");
  await isLive(page);
});
