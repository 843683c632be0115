/** Official stdio clients reach a server that signs in by OAuth, after one approval in Chromium. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { current, legacy } from "../typescript/clients.ts";
import { answer, callgate, Harness, type Session, text } from "../typescript/harness.ts";
import { Person } from "./sign-in/person.ts";
import { startProvider } from "./sign-in/provider.ts";
import { startServer } from "./sign-in/server.ts";

const tools = async ({ client }: Session) => (await client.listTools()).tools.map(({ name }) => name);
const linkIn = (said: string) => /^http:\S+$/m.exec(said)?.[0] ?? assert.fail(said);

for (const [version, connect] of Object.entries({ "1.x": legacy, "2.x": current })) {
  test(`the ${version} client stays connected through a sign-in, a refresh and a logout`, async (t) => {
    const notes = await startProvider(t, { name: "notes", scope: "notes", format: "opaque" });
    const server = await startServer(t, notes, "notes");
    const [harness, ann] = [new Harness(t, connect), await Person.arrive(t, "ann")];
    const proxy = harness.callgate("open.yaml", "--upstream", server.url);

    const session = await harness.direct(proxy);
    assert.deepEqual(await tools(session), ["sign_in"]);
    assert.equal(await ann.open(linkIn(answer(await session.call("sign_in")))), "You are signed in");
    assert.deepEqual(await tools(session), ["whoami"]);
    assert.equal(answer(await session.call("whoami")), "ann@notes");

    await (await notes.provider.AccessToken.find(server.tokens.at(-1) ?? ""))?.destroy();
    assert.equal(answer(await (await harness.direct(proxy)).call("whoami")), "ann@notes");
    assert.equal(answer(await session.call("whoami")), "ann@notes");
    assert.equal(new Set(server.tokens).size, 2);

    // The provider runs in this process, so the command must not block it.
    const state = join(harness.folder, "state");
    const { stdout } = await promisify(execFile)(callgate, ["logout", server.url, "--state-dir", state]);
    assert.match(stdout, /revoked/);
    assert.equal(await ann.open(linkIn(text(await session.call("whoami")))), "You are signed in");
    assert.equal(answer(await session.call("whoami")), "ann@notes");
    assert.ok(notes.issued.every((token) => !session.received.stderr.includes(token)));
  });
}
