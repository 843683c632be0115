/** The console when a server stops answering. */

import * as fs from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { callgate, connectAgent, firstMatch, openTab } from "./fixture.ts";

test("the page names a server whose circuit breaker is open", async (t) => {
  const { page, folder, start } = await openTab(t);
  const policy = join(folder, "policy.json");
  const wiki = { command: process.execPath, args: ["-e", "process.stdin.resume()"] };
  fs.writeFileSync(policy, JSON.stringify({ version: "1", servers: { wiki } }));
  const flags = ["--log-level", "error", "--state-dir", join(folder, "state")];
  const agent = connectAgent(start(callgate, "-c", policy, ...flags));
  await page.goto(await firstMatch(start(callgate, "console", ...flags).lines, /(?<=^console at )\S+/));
  await agent;
  await page.getByRole("alert").getByText("Not answering: wiki").waitFor();
  await page
    .locator(".proxy")
    .getByText("wiki: its circuit breaker has been open for all sessions")
    .waitFor();
});
