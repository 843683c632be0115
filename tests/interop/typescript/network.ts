/** Processes that listen on loopback: the fixture servers, and Callgate. */

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Command } from "./clients.ts";
import { until } from "./harness.ts";

export interface Listener {
  url: string;
  /** All that it has printed so far. */
  log(): string;
  stop(): Promise<void>;
}

/** Starts a command, and waits for the URL that it announces. */
export async function listen([program, ...args]: Command, env: NodeJS.ProcessEnv = {}): Promise<Listener> {
  const child = spawn(program, args, {
    env: { ...process.env, CALLGATE_DESKTOP_NOTIFICATIONS: "off", ...env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const exited = once(child, "exit");
  let log = "";
  for (const output of [child.stdout, child.stderr]) {
    output.on("data", (chunk) => {
      log += chunk;
    });
  }
  async function stop(): Promise<void> {
    child.kill();
    await exited;
  }

  const announced = () => /(?:listening on|console at) (http:\/\/127\.0\.0\.1:\S+)\s/.exec(log)?.[1];
  await Promise.race([exited, until("a URL", () => !!announced() || child.exitCode !== null).catch(stop)]);
  const url = announced();
  assert.ok(url, `${program} did not listen\n${log}`);
  return { url, log: () => log, stop };
}
