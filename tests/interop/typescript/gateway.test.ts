/** The official clients over each pairing of transports, and with several servers behind one URL. */

import assert from "node:assert/strict";
import { after, type TestContext, test } from "node:test";
import { type Address, type Command, type Connect, current, handshaking, legacy } from "./clients.ts";
import { answer, denial, everything, Harness, modern, type Session, until } from "./harness.ts";
import { listen } from "./network.ts";

const LEGACY = "2025-11-25";
const MODERN = "2026-07-28";
const clients = Object.entries({ legacy, handshaking, current });
const tokens = { SERVER_TOKEN: "token-for-the-remote-server", CALLER_TOKEN: "token-for-the-gateway" };

const [http, sse, remote] = await Promise.all([
  listen([...modern, "http"]),
  listen([...modern, "sse"]),
  listen([...modern, "http"], tokens),
]);
after(() => Promise.all([http, sse, remote].map((server) => server.stop())));
const servers = { stdio: ["--", ...modern], http: ["--upstream", http.url], sse: ["--upstream", sse.url] };

for (const [front, back] of [
  ["stdio", "http"],
  ["http", "stdio"],
  ["http", "http"],
  ["stdio", "sse"],
  ["http", "sse"],
  ["sse", "stdio"],
  ["sse", "http"],
] as const) {
  test(`${front} to ${back}`, async (t) => {
    const port = front === "stdio" ? [] : ["--port", "0"];
    const command = new Harness(t, legacy).callgate("closed.yaml", ...port, ...servers[back]);
    let address: Address = command;
    if (front !== "stdio") {
      const url = await gateway(t, command);
      address = front === "sse" ? { sse: new URL("/sse", url) } : { http: new URL(url) };
    }
    for (const [name, connect] of clients) {
      if (front === "sse" && connect === current) continue;
      await t.test(`the ${name} client`, async (t) => {
        const harness = new Harness(t, connect);
        const session = await harness.direct(address);
        assertEra(session, connect);
        await usesTheModernServer(harness, session);
      });
    }
  });
}

for (const [label, local] of Object.entries({ modern, "legacy-only": everything })) {
  test(`a ${label} stdio server and an HTTP server behind one URL`, async (t) => {
    const variables = { ...tokens, LOCAL_PROGRAM: local[0], LOCAL_SCRIPT: local[1], REMOTE_URL: remote.url };
    const url = await gateway(t, new Harness(t, legacy).callgate("merged.yaml", "--port", "0"), variables);

    for (const [name, connect] of clients) {
      await t.test(`the ${name} client`, async (t) => {
        const harness = new Harness(t, connect);
        const session = await harness.direct({ http: new URL(url), token: tokens.CALLER_TOKEN });
        const { client, call } = session;
        assertEra(session, connect);
        assert.ok((await client.listTools()).tools.some((tool) => tool.name === "local__echo"));
        assert.equal(answer(await call("local__echo", { message: "of any length" })), "Echo: of any length");
        if (local === modern) {
          assert.equal(answer(await call("local__interview")), `Re: Greet Ada in ${harness.root}`);
          assert.equal(denial(await call("local__count", { steps: 1 })), "unlisted");
        }
        await usesTheModernServer(harness, session, "remote__");
      });
    }

    await t.test("a client with the wrong token", async (t) => {
      const refused = new Harness(t, legacy).direct({ http: new URL(url), token: tokens.SERVER_TOKEN });
      await assert.rejects(refused, (error: { cause: { code: number } }) => error.cause.code === 401);
    });
  });
}

async function gateway(t: TestContext, command: Command, env?: NodeJS.ProcessEnv): Promise<string> {
  const { url, stop } = await listen(command, env);
  t.after(stop);
  return url;
}

function assertEra({ client }: Session, connect: Connect): void {
  // The 1.x client has no such method, and no other era.
  if (connect === legacy) return;
  assert.equal(client.getNegotiatedProtocolVersion?.(), connect === current ? MODERN : LEGACY);
}

async function usesTheModernServer(
  harness: Harness,
  { client, call, received }: Session,
  prefix = "",
): Promise<void> {
  assert.equal(answer(await call(`${prefix}echo`, { message: "é 🚪" })), "Echo: é 🚪");
  const count = { name: `${prefix}count`, arguments: { steps: 3 }, _meta: { progressToken: "steps" } };
  answer(await client.callTool(count));
  await until("the last step", () => received.progress.includes(3));
  assert.deepEqual(received.progress, [1, 2, 3]);
  // Elicitation, roots and sampling: as the server's requests, or as `input_required` results.
  assert.equal(answer(await call(`${prefix}interview`)), `Re: Greet Ada in ${harness.root}`);

  const names = (await client.listTools()).tools.map((tool) => tool.name);
  assert.ok(names.includes(`${prefix}echo`) && !names.includes(`${prefix}shutdown`), names.join(" "));
  assert.equal(denial(await call(`${prefix}shutdown`)), "hidden");
  assert.equal(denial(await call(`${prefix}echo`, { message: "far too long to pass" })), "denied");
}
