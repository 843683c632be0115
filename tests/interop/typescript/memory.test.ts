/** The official memory server offers the same data from a tool and as a resource. The policy covers both. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { type Command, current, legacy, type Result } from "./clients.ts";
import { answer, Harness, memory, POLICY_VIOLATION } from "./harness.ts";

const uri = "memory://knowledge-graph";
/** A made-up token in GitHub's format. */
const SECRET = `ghp_${"a1B2c3D4e".repeat(4)}`;

for (const [name, connect] of Object.entries({ legacy, current })) {
  describe(`the ${name} client`, () => {
    test("gets the secret from neither the tool nor the resource, and both are audited", async (t) => {
      const harness = new Harness(t, connect);
      const server = serverWithSecret(harness);
      const direct = await harness.direct(server);
      assert.ok(answer(await direct.call("read_graph")).includes(SECRET));
      assert.ok(JSON.stringify(await direct.client.readResource({ uri })).includes(SECRET));

      const { client, call } = await harness.proxied("memory.yaml", server);
      for (const result of [await call("read_graph"), await client.readResource({ uri })]) {
        const json = JSON.stringify(result);
        assert.ok(!json.includes(SECRET), json);
        assert.match(json, /deploys with \[REDACTED:github-token\]/);
      }

      assert.deepEqual(decisions(harness), [
        { event: "call", tool: "read_graph", decision: "allow" },
        { event: "request", method: "resources/read", kind: "resource", name: uri, decision: "allow" },
      ]);
    });

    test("is denied an unlisted resource, prompt and method, and each is audited", async (t) => {
      const harness = new Harness(t, connect);
      const { client, call } = await harness.proxied("memory-tools-only.yaml", serverWithSecret(harness));
      const violation = { code: POLICY_VIOLATION, message: /Policy violation: / };

      answer(await call("read_graph"));
      await assert.rejects(client.readResource({ uri }), violation);
      assert.deepEqual((await client.listResources()).resources, []);
      await assert.rejects(client.getPrompt({ name: "summary" }), violation);
      await assert.rejects(client.request({ method: "admin/dropAll" }, ResultSchema), violation);

      const denied = { event: "request", decision: "deny" };
      assert.deepEqual(decisions(harness), [
        { event: "call", tool: "read_graph", decision: "allow" },
        { ...denied, method: "resources/read", kind: "resource", name: uri },
        { ...denied, method: "prompts/get", kind: "prompt", name: "summary" },
        { ...denied, method: "admin/dropAll", kind: "method", name: "admin/dropAll" },
      ]);
    });
  });
}

/** Writes a memory file that holds the secret, and returns the command of a server that reads it. */
function serverWithSecret(harness: Harness): Command {
  const file = join(harness.folder, "memory.jsonl");
  const entity = {
    type: "entity",
    name: "Ada",
    entityType: "person",
    observations: [`deploys with ${SECRET}`],
  };
  writeFileSync(file, `${JSON.stringify(entity)}\n`);
  return memory(file);
}

/** Returns the audit log's decisions about named items, with only the fields that these tests compare. */
function decisions(harness: Harness): Result[] {
  const fields = ["event", "tool", "method", "kind", "name", "decision"];
  const records: Result[] = harness
    .run("log", "--json")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  return records
    .filter((record) => record.event === "call" || (record.event === "request" && "kind" in record))
    .map((record) => Object.fromEntries(Object.entries(record).filter(([key]) => fields.includes(key))));
}
