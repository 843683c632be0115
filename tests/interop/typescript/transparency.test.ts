/** With an open policy, a client sees through Callgate what it sees directly. */

import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { current, legacy, type Result } from "./clients.ts";
import { answer, everything, Harness, modern, type Session, until } from "./harness.ts";

for (const [name, connect] of Object.entries({ legacy, current })) {
  describe(`the ${name} client`, () => {
    for (const [label, server] of Object.entries({ everything, modern })) {
      test(`sees the ${label} server's tools, resources and prompts`, async (t) => {
        const seen = await new Harness(t, connect).directAndProxied(server, async ({ client, call }) => {
          const { resources } = await client.listResources();
          assert.ok(resources[0]);
          return {
            version: client.getNegotiatedProtocolVersion?.(),
            resources,
            resource: await client.readResource({ uri: resources[0].uri }),
            prompts: await client.listPrompts(),
            prompt: await client.getPrompt({ name: "simple-prompt" }),
            tools: await client.listTools(),
            echo: await call("echo", { message: 'é 🚪 "\n\u2028' }),
          };
        });
        assert.equal(answer(seen.echo), 'Echo: é 🚪 "\n\u2028');
        assert.match(JSON.stringify(seen.prompt), /simple prompt/);
        assert.equal(seen.version === "2026-07-28", connect === current);
      });
    }

    test("writes and reads a large file, and sees the server's own errors", async (t) => {
      const harness = new Harness(t, connect);
      const content = "ünïcödé\n".repeat(100_000);
      const seen = await harness.directAndProxied(harness.filesystem, async ({ call }) => {
        const path = join(harness.files, "large.txt");
        answer(await call("write_file", { path, content }));
        return {
          large: await call("read_text_file", { path }),
          missing: await call("read_text_file", { path: join(harness.files, "missing.txt") }),
        };
      });
      assert.equal(answer(seen.large), content);
      assert.equal(seen.missing.isError, true);
    });

    test("receives progress in order", async (t) => {
      const harness = new Harness(t, connect);
      const slow = progressOf("trigger-long-running-operation", { duration: 0.03, steps: 3 });
      assert.deepEqual(await harness.directAndProxied(everything, slow), [1, 2, 3]);
      assert.deepEqual(await harness.directAndProxied(modern, progressOf("count", { steps: 3 })), [1, 2, 3]);
    });

    test("answers a server's requests for sampling, roots and elicitation", async (t) => {
      const harness = new Harness(t, connect);
      const seen = await harness.directAndProxied(everything, async ({ call }) => ({
        sampling: answer(await call("trigger-sampling-request", { prompt: "a haiku" })),
        roots: answer(await call("get-roots-list")),
        elicitation: answer(await call("trigger-elicitation-request")),
      }));
      assert.match(seen.sampling, /Re: .*a haiku/);
      assert.ok(seen.roots.includes(harness.root));
      assert.match(seen.elicitation, /Name: Ada/);
    });

    test("completes a call that needs input twice", async (t) => {
      const harness = new Harness(t, connect);
      const seen = await harness.directAndProxied(modern, ({ call }) => call("interview"));
      assert.equal(answer(seen), `Re: Greet Ada in ${harness.root}`);
    });
  });
}

// The clients' own `onprogress` drops progress that arrives in the same read as the result.
function progressOf(name: string, args: Result) {
  return async ({ client, received }: Session) => {
    answer(await client.callTool({ name, arguments: args, _meta: { progressToken: "steps" } }));
    await until("the last step", () => received.progress.includes(3));
    return received.progress;
  };
}
