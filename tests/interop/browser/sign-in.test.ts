/** Real sign-ins in Chromium against `oidc-provider`: first to the gateway, then to a server behind it. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import type { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { UrlElicitationRequiredError } from "@modelcontextprotocol/sdk/types.js";
import { answer, text, until } from "../typescript/harness.ts";
import { startGateway } from "./sign-in/gateway.ts";
import { Person } from "./sign-in/person.ts";
import { HOUR } from "./sign-in/provider.ts";

const SIGNED_IN = "You are signed in";

const tools = async (client: Client) => (await client.listTools()).tools.map(({ name }) => name);
const whoami = (client: Client) => client.callTool({ name: "notes__whoami" });

async function linkFrom(client: Client): Promise<string> {
  const said = text(await client.callTool({ name: "notes__sign_in" }));
  return /http:\S+\/oauth\/sign-in\/\w+/.exec(said)?.[0] ?? assert.fail(said);
}

test("callers sign in to a gateway of two replicas, and through it to a server", async (t) => {
  const { url, company, notes, server, billing, redis, log } = await startGateway(t);
  const [ann, bob] = [await Person.arrive(t, "ann"), await Person.arrive(t, "bob")];
  const [anns, bobs] = [await ann.connect(url), await bob.connect(url)];

  /** Returns the provider's record of the token with which the gateway now calls for Ann. */
  async function annsToken() {
    assert.equal(answer(await whoami(anns)), "ann@notes");
    return (await notes.provider.AccessToken.find(server.tokens.at(-1) ?? "")) ?? assert.fail("no token");
  }

  await t.test("a server with client credentials works at once, and the other offers a sign-in", async () => {
    assert.deepEqual(await tools(anns), ["notes__sign_in", "billing__whoami"]);
    assert.equal(answer(await bobs.callTool({ name: "billing__whoami" })), "the client robot");
  });

  await t.test("someone else cannot finish a link, nor a sign-in that its caller began", async () => {
    const link = await linkFrom(anns);
    assert.equal(await bob.open(link), "This link is not yours");
    assert.doesNotMatch(await bob.pageText(), /ann@/);
    await bob.page.getByRole("link", { name: "Use another account" }).click();
    await bob.page.getByRole("heading", { name: "company login" }).waitFor();

    const authorization = ann.page.waitForRequest((request) =>
      request.url().startsWith(`${notes.issuer}/auth?`),
    );
    await ann.open(link, "notes login");
    assert.equal(await bob.open((await authorization).url()), "The sign-in failed");
    assert.match(await bob.pageText(), /another browser/);
    assert.deepEqual(server.tokens, []);
  });

  await t.test("a caller who declines can open the link again, and then gets the tools", async () => {
    const link = await linkFrom(anns);
    await ann.open(link, "notes consent");
    await ann.press("Decline");
    assert.match(await ann.pageText(), /The sign-in failed.*(denied|declined)/s);

    const before = ann.listChanges;
    assert.equal(await ann.open(link), SIGNED_IN);
    await until("list_changed", () => ann.listChanges > before);
    assert.deepEqual(await tools(anns), ["notes__whoami", "billing__whoami"]);
    assert.equal(answer(await whoami(anns)), "ann@notes");
    await ann.open(link);
    assert.match(await ann.pageText(), /has been used/);
  });

  await t.test("another caller signs in by URL elicitation, and each is then themselves", async () => {
    assert.deepEqual(await tools(bobs), ["notes__sign_in", "billing__whoami"]);
    const eliciting = await bob.connect(url, { elicitation: { url: {} } });
    const required = await whoami(eliciting).catch((error: unknown) => error);
    assert.ok(required instanceof UrlElicitationRequiredError, JSON.stringify(required));
    assert.equal(await bob.open(required.elicitations[0]?.url ?? ""), SIGNED_IN);

    const answers = await Promise.all([anns, bobs, eliciting, anns, bobs].map(whoami));
    assert.deepEqual(answers.map(answer), ["ann@notes", "bob@notes", "bob@notes", "ann@notes", "bob@notes"]);
  });

  await t.test("a modern client signs in within one call to the server's own route", async (t) => {
    const cat = await Person.arrive(t, "cat");
    await cat.connect(url);
    const client = await cat.connectModern(`${url}/notes`);
    assert.equal(answer(await client.callTool({ name: "whoami" })), "cat@notes");
  });

  await t.test("a token that is refused or has expired is refreshed unnoticed", async () => {
    await (await annsToken()).destroy();
    notes.tokenLifetime = 3;
    const brief = await annsToken();
    notes.tokenLifetime = HOUR;
    await until("the token to expire", () => brief.isExpired);
    assert.notEqual((await annsToken()).jti, brief.jti);
  });

  await t.test("a provider that is down is named, and the caller need not sign in again", async () => {
    await (await annsToken()).destroy();
    notes.isDown = true;
    const failure = await whoami(anns).then(text, String);
    notes.isDown = false;
    assert.ok(failure.includes(new URL(notes.issuer).host) && failure.includes("503"), failure);
    assert.equal(answer(await whoami(anns)), "ann@notes");
  });

  await t.test(
    "a revoked sign-in gives a new link, which outlasts the identity provider being down",
    async () => {
      const token = await annsToken();
      await Promise.all([token.destroy(), notes.provider.Grant.adapter.destroy(token.grantId)]);
      assert.match(text(await whoami(anns)), /expired or was revoked/);
      const link = await linkFrom(anns);
      assert.equal(answer(await whoami(bobs)), "bob@notes");

      company.isDown = true;
      assert.equal(await ann.open(link), "The sign-in failed");
      assert.match(await ann.pageText(), /is unavailable.*503/);
      company.isDown = false;
      assert.equal(await ann.open(link), SIGNED_IN);
      assert.equal(answer(await whoami(anns)), "ann@notes");
    },
  );

  await t.test("no token is in the log or in Redis, or went to the wrong server", () => {
    const cli = (...args: string[]) =>
      execFileSync("redis-cli", ["-u", redis.dsn, ...args], { stdio: "pipe" });
    cli("config", "set", "rdbcompression", "no", "repl-diskless-sync-delay", "0");
    const written = log() + cli("--rdb", "-").toString("latin1");
    assert.match(written, /ann@company has signed in to notes.*REDIS\d+/s);
    for (const token of [...company.issued, ...notes.issued]) assert.ok(!written.includes(token));
    assert.ok(
      server.tokens.every((token) => notes.issued.includes(token) && !billing.tokens.includes(token)),
    );
  });
});
