/** One test's folder, and its connections to servers, direct or through Callgate. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { CallToolResultSchema } from "@modelcontextprotocol/sdk/types.js";
import {
  type Address,
  type Client,
  type Command,
  type Connect,
  current,
  type Received,
  type Result,
} from "./clients.ts";

const interop = resolve(import.meta.dirname, "..");
export const callgate = process.env.CALLGATE ?? join(interop, "../../target/debug/callgate");
export const plugins = process.env.CALLGATE_PLUGINS ?? join(interop, "../../plugins/dist");
export const policies = join(interop, "policies");

export const official = (name: string): string =>
  join(interop, "node_modules/@modelcontextprotocol", name, "dist/index.js");
export const everything: Command = [process.execPath, official("server-everything"), "stdio"];
export const memory = (file: string): Command => [
  "env",
  `MEMORY_FILE_PATH=${file}`,
  process.execPath,
  official("server-memory"),
];
export const modern: Command = ["python3", join(interop, "servers/modern.py")];

/** The JSON-RPC error code of a denied request, other than a tool call. */
export const POLICY_VIOLATION = -32010;

export interface Session {
  client: Client;
  received: Received;
  call(name: string, args?: Result): Promise<Result>;
}

export class Harness {
  readonly folder = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "callgate-interop-")));
  readonly files = join(this.folder, "files");
  readonly root = pathToFileURL(this.files).href;
  readonly filesystem: Command = [process.execPath, official("server-filesystem"), this.files];
  readonly #connect: Connect;
  readonly #clients: Client[] = [];

  constructor(test: TestContext, connect: Connect) {
    this.#connect = connect;
    fs.mkdirSync(join(this.files, "public"), { recursive: true });
    fs.writeFileSync(join(this.files, "public/menu.txt"), "soup");
    fs.writeFileSync(join(this.files, "salaries.txt"), "plenty");
    test.after(async () => {
      await Promise.all(this.#clients.map((client) => client.close()));
      fs.rmSync(this.folder, { recursive: true, maxRetries: 3 });
    });
  }

  async direct(address: Address): Promise<Session> {
    const received: Received = { progress: [], stderr: "" };
    const client = await this.#connect(address, this.root, received).catch((cause: unknown) => {
      throw new Error(`cannot connect to ${JSON.stringify(address)}\n${received.stderr}`, { cause });
    });
    this.#clients.push(client);
    return { client, received, call: (name, args = {}) => client.callTool({ name, arguments: args }) };
  }

  proxied(policy: string, server: Command): Promise<Session> {
    return this.direct(this.callgate(policy, "--", ...server));
  }

  /** The command that runs Callgate with a copy of `policy`. */
  callgate(policy: string, ...args: string[]): Command {
    const file = join(this.folder, "policy.yaml");
    fs.writeFileSync(file, fs.readFileSync(join(policies, policy), "utf8").replaceAll("FOLDER", this.folder));
    return [callgate, "-c", file, "--state-dir", join(this.folder, "state"), ...args];
  }

  /** Runs one of Callgate's other commands on this test's state, and returns its output. */
  run(...args: string[]): string {
    return execFileSync(callgate, [...args, "--state-dir", join(this.folder, "state")], { encoding: "utf8" });
  }

  /** Runs `steps` directly and through Callgate, and returns what the latter showed. Both must agree. */
  async directAndProxied<Seen>(server: Command, steps: (session: Session) => Promise<Seen>): Promise<Seen> {
    const direct = await steps(await this.direct(server));
    const proxied = await steps(await this.proxied("open.yaml", server));
    const isTranslated = this.#connect === current && server !== modern;
    const comparable = (seen: Seen) => (isTranslated ? withoutEra(seen) : seen);
    assert.deepEqual(comparable(proxied), comparable(direct));
    return proxied;
  }

  /** Puts `source` beside the policy as `name`, by a rename. */
  install(name: string, source: string = join(plugins, name)): void {
    const staged = join(this.folder, "staged");
    fs.copyFileSync(source, staged);
    fs.renameSync(staged, join(this.folder, name));
  }
}

/** Leaves out what only one era has, since a client that probes stays modern behind Callgate. */
export function withoutEra(seen: unknown): unknown {
  const ofOneEra = ["version", "_meta", "ttlMs", "cacheScope", "execution"];
  return JSON.parse(JSON.stringify(seen, (key, value) => (ofOneEra.includes(key) ? undefined : value)));
}

/** The text of a result that must not be an error. */
export function answer(result: Result): string {
  assert.ok(!result.isError, JSON.stringify(result));
  return text(result);
}

export function text(result: Result): string {
  return CallToolResultSchema.parse(result)
    .content.flatMap((part) => (part.type === "text" ? [part.text] : []))
    .join("\n");
}

/** The code of a result that must be Callgate's denial. */
export function denial(result: Result): string {
  assert.equal(result.isError, true, JSON.stringify(result));
  assert.match(text(result), /^Policy violation: /);
  return (result._meta as { "callgate/denial": { code: string } })["callgate/denial"].code;
}

export async function until(what: string, holds: () => boolean): Promise<void> {
  const deadline = Date.now() + 60_000;
  while (!holds()) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(10);
  }
}
