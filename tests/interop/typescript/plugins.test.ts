/** Plugins and their reloads, as a client meets them. */

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { current, legacy } from "./clients.ts";
import { answer, denial, everything, Harness, plugins, policies, until } from "./harness.ts";

for (const [name, connect] of Object.entries({ legacy, current })) {
  describe(`the ${name} client`, () => {
    test("is stopped by a plugin, a rate limit and the default", async (t) => {
      const harness = new Harness(t, connect);
      harness.install("path-guard.wasm");
      const { call } = await harness.proxied("filesystem.yaml", harness.filesystem);
      const write = (file: string) => call("write_file", { path: `${harness.files}/${file}`, content: "x" });

      assert.equal(denial(await write("public/../outside.txt")), "denied");
      answer(await write("public/1.txt"));
      answer(await write("public/2.txt"));
      assert.equal(denial(await write("public/3.txt")), "rate_limited");
      assert.equal(
        denial(await call("create_directory", { path: `${harness.files}/public/new` })),
        "unlisted",
      );

      assert.deepEqual(readdirSync(harness.files).sort(), ["public", "salaries.txt"]);
      assert.deepEqual(readdirSync(join(harness.files, "public")).sort(), ["1.txt", "2.txt", "menu.txt"]);
    });

    test("gets a replaced plugin's verdict, and loses no call meanwhile", async (t) => {
      const harness = new Harness(t, connect);
      harness.install("path-guard.wasm");
      const { call, received } = await harness.proxied("filesystem.yaml", harness.filesystem);
      const read = (file: string) => call("read_text_file", { path: join(harness.files, file) });
      const reloads = () => received.stderr.split("policy reloaded").length;

      async function replaceUnderLoad(source: string) {
        const before = reloads();
        let waiting = true;
        const steadyCalls = Array.from({ length: 4 }, async () => {
          do assert.equal(answer(await read("public/menu.txt")), "soup");
          while (waiting);
        });
        harness.install("path-guard.wasm", source);
        const reloaded = until("a reload", () => reloads() > before).finally(() => {
          waiting = false;
        });
        await Promise.all([reloaded, ...steadyCalls]);
      }

      assert.equal(denial(await read("salaries.txt")), "denied");
      await replaceUnderLoad(join(policies, "allow-all.wat"));
      assert.equal(answer(await read("salaries.txt")), "plenty");
      await replaceUnderLoad(join(plugins, "path-guard.wasm"));
      assert.equal(denial(await read("salaries.txt")), "denied");
    });

    test("is held to shell-guard's list", async (t) => {
      const harness = new Harness(t, connect);
      harness.install("shell-guard.wasm");
      const { call } = await harness.proxied("shell.yaml", everything);
      assert.equal(answer(await call("echo", { message: "ls -l" })), "Echo: ls -l");
      assert.equal(denial(await call("echo", { message: "ls; whoami" })), "denied");
    });
  });
}
