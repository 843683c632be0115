/** The getting-started page's own commands, against the official filesystem server. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { legacy } from "./clients.ts";
import { answer, callgate, denial, everything, Harness } from "./harness.ts";

const page = fs.readFileSync(join(import.meta.dirname, "../../../docs/start.md"), "utf8");
const NPX = "npx -y @modelcontextprotocol/server-filesystem";

test("the page leads to a first denial, and to a policy that runs", async (t) => {
  const harness = new Harness(t, legacy);
  const [node, server = ""] = harness.filesystem;
  const state = join(harness.folder, "state");
  const lines = page.split("\n").filter((line) => /^callgate (scan|check) /.test(line));
  // The installed server stands in for the download.
  const [scan, denied, held, allowed] = lines.map((line) => {
    const words = line.replace(NPX, "SERVER").match(/'[^']*'|\S+/g) ?? [];
    const [command = "", ...args] = words
      .slice(1)
      .flatMap((word) => (word === "SERVER" ? [node, server] : word.replaceAll("'", "")));
    return spawnSync(resolve(callgate), [command, "--state-dir", state, ...args], {
      cwd: harness.files,
      encoding: "utf8",
    });
  });

  assert.equal(scan?.status, 0, scan?.stderr);
  assert.match(scan.stdout, /read_text_file/);
  assert.equal(denied?.status, 1, denied?.stderr);
  assert.match(denied.stdout, /denied write_file \(code: denied\)\nThe agent reads: Policy violation: /);
  assert.equal(held?.status, 3, held?.stdout);
  assert.equal(allowed?.status, 0, allowed?.stdout);
  assert.match(allowed.stdout, /allowed read_text_file/);

  const policy = join(harness.files, "policy.yaml");
  const { call } = await harness.direct([
    callgate,
    "-c",
    policy,
    "--state-dir",
    state,
    "--",
    ...harness.filesystem,
  ]);
  assert.equal(
    answer(await call("read_text_file", { path: join(harness.files, "public/menu.txt") })),
    "soup",
  );
  assert.equal(denial(await call("delete_everything")), "unlisted");
});

test("a scan sees every tool that a client does", async (t) => {
  const harness = new Harness(t, legacy);
  const { tools } = await (await harness.direct(everything)).client.listTools();
  const state = join(harness.folder, "state");
  const scan = spawnSync(callgate, ["scan", "--json", "--state-dir", state, "--", ...everything], {
    encoding: "utf8",
  });
  const scanned = new Set(JSON.parse(scan.stdout).tools.map(({ name }: { name: string }) => name));
  assert.ok(tools.some(({ name }) => name === "trigger-sampling-request"));
  assert.deepEqual(
    tools.filter(({ name }) => !scanned.has(name)),
    [],
  );
});
