/** Rules and limits, as a client meets them. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { current, legacy } from "./clients.ts";
import { answer, denial, everything, Harness, modern, text, withoutEra } from "./harness.ts";

for (const [name, connect] of Object.entries({ legacy, current })) {
  describe(`the ${name} client`, () => {
    for (const [hidden, server] of Object.entries({ "get-tiny-image": everything, shutdown: modern })) {
      test(`cannot reach ${hidden}, nor what else the policy closes`, async (t) => {
        const harness = new Harness(t, connect);
        const direct = await harness.direct(server);
        const { client, call } = await harness.proxied("closed.yaml", server);

        const [resource] = (await direct.client.listResources()).resources;
        assert.ok(resource);
        await assert.rejects(client.readResource({ uri: resource.uri }), /policy/i);
        await assert.rejects(client.getPrompt({ name: "simple-prompt" }), /policy/i);

        const { tools } = await direct.client.listTools();
        const visible = tools.filter((tool) => tool.name !== hidden);
        assert.equal(visible.length, tools.length - 1);
        assert.deepEqual(withoutEra((await client.listTools()).tools), withoutEra(visible));
        assert.equal(denial(await call(hidden)), "hidden");

        assert.equal(answer(await call("echo", { message: "short" })), "Echo: short");
        const long = await call("echo", { message: "far too long to pass" });
        assert.equal(denial(long), "denied");
        assert.match(text(long), /Ten characters at most/);
      });
    }

    test("pays once for a call that needs input twice", async (t) => {
      const harness = new Harness(t, connect);
      const { call } = await harness.proxied("one-interview.yaml", modern);
      assert.equal(answer(await call("interview")), `Re: Greet Ada in ${harness.root}`);
      assert.equal(denial(await call("interview")), "rate_limited");
    });
  });
}
