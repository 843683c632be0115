/** A call that waits for a person, as a client meets it. */

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { current, legacy } from "./clients.ts";
import { answer, everything, Harness, modern, until } from "./harness.ts";

for (const [era, connect, server] of [
  ["legacy", legacy, everything],
  ["modern", current, modern],
] as const) {
  describe(`a ${era} call that needs an approval`, () => {
    test("waits until it is approved in a terminal", async (t) => {
      const harness = new Harness(t, connect);
      const { client, received } = await harness.proxied("approval.yaml", server);
      const message = { message: "hello" };
      const result = client.callTool({ name: "echo", arguments: message, _meta: { progressToken: "mine" } });
      await until("progress", () => received.progress.length > 0);

      const [request] = JSON.parse(harness.run("approvals", "list", "--json"));
      assert.deepEqual(request.arguments, message);
      harness.run("approvals", "approve", request.id);
      assert.equal(answer(await result), "Echo: hello");
    });

    test("is approved in the client's own prompt", async (t) => {
      const harness = new Harness(t, connect);
      const { call } = await harness.proxied("ask-client.yaml", server);
      assert.equal(answer(await call("echo", { message: "hello" })), "Echo: hello");
      assert.match(harness.run("log", "--json"), /"approved_by":"client"/);
    });
  });
}
