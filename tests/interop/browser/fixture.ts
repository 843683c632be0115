/** One test's proxy, agent, console and browser tab. */

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, type TestContext } from "node:test";
import { chromium } from "playwright-core";
import type { Result } from "../typescript/clients.ts";

const callgate = process.env.CALLGATE ?? join(import.meta.dirname, "../../../target/debug/callgate");

export const POLICY = `version: "1"
default: deny
audit: {arguments: full}
tools:
  run_command: {action: require_approval, reason: Commands need a person}
  send_email: {rate_limit: {max: 2, window: 1d}}
`;

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

export async function setUp(test: TestContext, firstPolicy = POLICY) {
  const folder = fs.mkdtempSync(join(tmpdir(), "callgate-browser-"));
  const policy = join(folder, "policy.yaml");
  const setPolicy = (text: string): void => {
    fs.writeFileSync(`${policy}.new`, text);
    fs.renameSync(`${policy}.new`, policy);
  };
  setPolicy(firstPolicy);

  const stops: (() => Promise<unknown>)[] = [];
  const start = (...args: string[]) => {
    const child = spawn(callgate, ["--log-level", "error", ...args], { stdio: ["pipe", "pipe", "inherit"] });
    const exited = once(child, "exit");
    stops.push(() => Promise.all([child.kill(), exited]));
    return { input: child.stdin, lines: createInterface(child.stdout) };
  };
  const page = await browser.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => line.text().includes("Content Security Policy") && errors.push(line.text()));
  test.after(async () => {
    await page.close();
    await Promise.all(stops.map((stop) => stop()));
    fs.rmSync(folder, { recursive: true, maxRetries: 3 });
    assert.deepEqual(errors, []);
  });

  // The agent writes JSON as text, because an SDK would round the big numbers.
  const state = ["--state-dir", join(folder, "state")];
  const proxy = start("-c", policy, ...state, "--", callgate, "demo-server");
  const waiting = new Map<number, (result: Result) => void>();
  proxy.lines.on("line", (line) => {
    const { id, result, error } = JSON.parse(line);
    waiting.get(id)?.(result ?? error);
  });
  const request = (method: string, params: string): Promise<Result> =>
    new Promise((resolve) => {
      const id = waiting.size + 1;
      waiting.set(id, resolve);
      proxy.input.write(`{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}\n`);
    });
  const hello = {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "agent", version: "1" },
  };
  await request("initialize", JSON.stringify(hello));
  proxy.input.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n');
  const call = (tool: string, args: Result | string = {}): Promise<Result> => {
    const json = typeof args === "string" ? args : JSON.stringify(args);
    return request("tools/call", `{"name":${JSON.stringify(tool)},"arguments":${json}}`);
  };

  const scan = (tools: Result[]): void => {
    const list = join(folder, "tools.json");
    fs.writeFileSync(list, JSON.stringify({ tools }));
    execFileSync(callgate, ["scan", "--tools", list, ...state]);
  };

  for await (const line of start("console", "--port", "0", ...state).lines) {
    const link = /^console at (\S+)/.exec(line)?.[1];
    if (link) return { page, link, request, call, setPolicy, scan };
  }
  assert.fail("the console printed no link");
}
