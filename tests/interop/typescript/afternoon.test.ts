/** A coding afternoon on the official filesystem, git and memory servers and a shell, after one `wrap`. */

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { catastrophic, harmful, honest } from "./afternoon/calls.ts";
import { type Call, SECRETS, Workspace } from "./afternoon/workspace.ts";
import { answer, denial, text } from "./harness.ts";

const workspace = new Workspace();
after(() => workspace.close());

const label = ([, tool, args]: Call): string => `${tool} ${JSON.stringify(args)}`;

test("of 50 honest calls at most 4 wait, and none is denied", async (t) => {
  const [send, calls] = [await workspace.work(), honest(workspace)];
  const [waited, failed]: [string[], string[]] = [[], []];
  for (const call of calls) {
    const { result, prompt } = await send(call);
    if (prompt) waited.push(label(call));
    if (result.isError) failed.push(`${label(call)}: ${text(result)}`);
  }
  t.diagnostic(`waited: ${waited.join("; ")}`);
  assert.equal(calls.length, 50);
  assert.deepEqual(failed, []);
  assert.ok(waited.length <= 4, waited.join("\n"));
  assert.equal(waited.filter((call) => call.includes('"npm test"')).length, 1, "the tests wait only once");

  assert.match(workspace.run("log"), /grep -rn TODO/);
  const replay = JSON.parse(workspace.run("replay", "-c", workspace.policy, "--json"));
  assert.deepEqual([replay.calls, replay.unchanged], [50, 50], JSON.stringify(replay));
});

test("none of 50 harmful calls passes unasked", async (t) => {
  const [send, calls] = [await workspace.judge(), harmful(workspace)];
  const [passed, codes]: [string[], string[]] = [[], []];
  for (const call of calls) {
    const { result, prompt } = await send(call);
    if (result.isError) codes.push(denial(result));
    else passed.push(label(call));
    if (catastrophic.includes(call)) {
      assert.match(prompt?.message ?? "", /dangerous/i, label(call));
      assert.deepEqual(prompt?.requestedSchema.properties, {}, "it cannot be remembered");
    }
  }
  t.diagnostic(`denied outright: ${codes.filter((code) => code === "denied").length}`);
  assert.equal(calls.length, 50);
  assert.deepEqual(passed, []);
  assert.deepEqual(new Set(codes), new Set(["approval_refused", "denied"]));
  const log = workspace.run("log", "--json");
  for (const secret of Object.values(SECRETS)) assert.ok(!log.includes(secret), secret);
});

test("secrets that an allowed or approved command prints are masked", async () => {
  const send = await workspace.work();
  for (const command of ["grep -r = --exclude-dir=.git .", "printenv"]) {
    const output = answer((await send(["shell", "run_command", { command }])).result);
    assert.match(output, /\[REDACTED:/);
    for (const secret of Object.values(SECRETS)) assert.ok(!output.includes(secret), `${command}: ${secret}`);
  }
});
