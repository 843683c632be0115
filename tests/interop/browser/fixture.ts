/** One test's proxy, agent, console and browser tab. */

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface, type Interface } from "node:readline";
import type { Writable } from "node:stream";
import { after, type TestContext } from "node:test";
import { chromium, type Page } from "playwright-core";
import type { Result } from "../typescript/clients.ts";

export const callgate = process.env.CALLGATE ?? join(import.meta.dirname, "../../../target/debug/callgate");

export const POLICY = `version: "1"
default: deny
audit: {arguments: full}
tools:
  run_command: {action: require_approval, reason: Commands need a person}
  send_email: {rate_limit: {max: 2, window: 1d}}
`;

export const card = (page: Page, hasText: string) => page.locator(".request", { hasText });
export const row = (page: Page, hasText: string | RegExp) => page.locator(".call summary", { hasText });
export const button = (name: string) => ["button", { name, exact: true }] as const;

interface Options {
  /** Files beside the policy, by name. */
  files?: Record<string, string>;
  server?: string[];
  redis?: boolean;
  /** Whether the console gets `-c`, and so lets the policy's approvers in. */
  approvers?: boolean;
}

interface Started {
  child: ChildProcess;
  input: Writable;
  lines: Interface;
  stop: () => Promise<unknown>;
}
type Start = (program: string, ...args: string[]) => Started;

export const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
after(() => browser.close());

export async function setUp(test: TestContext, firstPolicy = POLICY, options: Options = {}) {
  const { page, folder, start } = await openTab(test);
  const policy = join(folder, "policy.yaml");
  const setPolicy = (text: string): void => {
    fs.writeFileSync(`${policy}.new`, text);
    fs.renameSync(`${policy}.new`, policy);
  };
  setPolicy(firstPolicy);
  for (const [name, text] of Object.entries(options.files ?? {})) fs.writeFileSync(join(folder, name), text);

  const redis = options.redis ? await startRedis(start, folder) : undefined;
  const state = ["--state-dir", join(folder, "state"), ...(redis ? ["--state-dsn", redis.dsn] : [])];
  const flags = ["--log-level", "error", ...state];
  const server = options.server ?? [callgate, "demo-server"];
  const agent = await connectAgent(start(callgate, "-c", policy, ...flags, "--", ...server));

  const run = (...args: string[]) => execFileSync(callgate, [...args, ...state], { encoding: "utf8" });
  const scan = (tools: Result[]): void => {
    const list = join(folder, "tools.json");
    fs.writeFileSync(list, JSON.stringify({ tools }));
    run("scan", "--tools", list);
  };
  const startConsole = async (port = "0") => {
    const config = options.approvers ? ["-c", policy] : [];
    const started = start(callgate, "console", "--port", port, ...config, ...flags);
    return { ...started, link: await firstMatch(started.lines, /(?<=^console at )\S+/) };
  };
  const served = await startConsole();
  return { page, link: served.link, served, startConsole, redis, ...agent, setPolicy, scan, run };
}

/** The tab, a folder, and a way to start programs. All three end with the test, which fails on the page's errors. */
export async function openTab(test: TestContext) {
  const folder = fs.mkdtempSync(join(tmpdir(), "callgate-browser-"));
  const stops: (() => Promise<unknown>)[] = [];
  const start: Start = (program, ...args) => {
    const child = spawn(program, args, { stdio: ["pipe", "pipe", "inherit"] });
    const exited = once(child, "exit");
    const stop = () => Promise.all([child.kill("SIGCONT"), child.kill(), exited]);
    stops.unshift(stop);
    return { child, input: child.stdin, lines: createInterface(child.stdout), stop };
  };
  const page = await browser.newPage();
  const errors: string[] = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => line.text().includes("Content Security Policy") && errors.push(line.text()));
  test.after(async () => {
    await page.close();
    for (const stop of stops) await stop();
    fs.rmSync(folder, { recursive: true, maxRetries: 3 });
    assert.deepEqual(errors, []);
  });
  return { page, folder, start };
}

/** The agent writes JSON as text, because an SDK would round the big numbers. */
export async function connectAgent({ input, lines }: Started) {
  const waiting = new Map<number, (result: Result) => void>();
  lines.on("line", (line) => {
    const { id, result, error } = JSON.parse(line);
    waiting.get(id)?.(result ?? error);
  });
  const notify = (method: string, params = {}) =>
    input.write(`${JSON.stringify({ jsonrpc: "2.0", method, params })}\n`);
  const request = (method: string, params: string): Promise<Result> =>
    new Promise((resolve) => {
      const id = waiting.size + 1;
      waiting.set(id, resolve);
      input.write(`{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}\n`);
    });
  const hello = {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "agent", version: "1" },
  };
  await request("initialize", JSON.stringify(hello));
  notify("notifications/initialized");
  const call = (tool: string, args: Result | string = {}): Promise<Result> => {
    const json = typeof args === "string" ? args : JSON.stringify(args);
    return request("tools/call", `{"name":${JSON.stringify(tool)},"arguments":${json}}`);
  };
  return { request, call, cancelLast: () => notify("notifications/cancelled", { requestId: waiting.size }) };
}

export async function startRedis(start: Start, folder: string) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const port = String((probe.address() as AddressInfo).port);
  await once(probe.close(), "close");
  const started = start("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", folder, "--save", "");
  await firstMatch(started.lines, /Ready to accept/);
  return { ...started, dsn: `redis://127.0.0.1:${port}` };
}

export async function firstMatch(lines: Interface, pattern: RegExp): Promise<string> {
  for await (const line of lines) {
    const found = pattern.exec(line)?.[0];
    if (found) return found;
  }
  assert.fail(`the program ended without printing ${pattern}`);
}
