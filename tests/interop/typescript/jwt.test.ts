/** Tokens signed by Node's crypto, with every algorithm that Callgate accepts. */

import assert from "node:assert/strict";
import { constants, generateKeyPairSync, type KeyPairKeyObjectResult, sign } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type TestContext, test } from "node:test";
import { legacy } from "./clients.ts";
import { answer, everything, Harness } from "./harness.ts";
import { listen } from "./network.ts";

const keys = {
  rsa: generateKeyPairSync("rsa", { modulusLength: 2048 }),
  weak: generateKeyPairSync("rsa", { modulusLength: 1024 }),
  p256: generateKeyPairSync("ec", { namedCurve: "P-256" }),
  p384: generateKeyPairSync("ec", { namedCurve: "P-384" }),
  ed25519: generateKeyPairSync("ed25519"),
} satisfies Record<string, KeyPairKeyObjectResult>;
type KeyId = keyof typeof keys;

const ALGORITHMS: Record<string, KeyId> = {
  RS256: "rsa",
  RS384: "rsa",
  RS512: "rsa",
  PS256: "rsa",
  PS384: "rsa",
  PS512: "rsa",
  ES256: "p256",
  ES384: "p384",
  EdDSA: "ed25519",
};

test("a caller's token", async (t) => {
  const { url, stop } = await listen(
    harnessWithKeys(t).callgate("jwt.yaml", "--port", "0", "--", ...everything),
  );
  t.after(stop);
  const status = async (token: string) => (await fetch(url, withBearerToken(token))).status;

  for (const [alg, kid] of Object.entries(ALGORITHMS)) {
    await t.test(`is accepted under ${alg}, unless its claims were changed`, async (t) => {
      const token = jwt(alg, kid);
      const { call } = await new Harness(t, legacy).direct({ http: new URL(url), token });
      assert.equal(answer(await call("echo", { message: alg })), `Echo: ${alg}`);
      const claims = jwt(alg, kid, ["admin"]).split(".")[1] ?? "";
      assert.equal(await status(token.split(".").with(1, claims).join(".")), 401);
    });
  }

  await t.test("is refused under a short RSA key", async () => {
    assert.equal(await status(jwt("RS256", "weak")), 401);
  });
});

test("a token opens the console for an approver only", async (t) => {
  const [program, ...flags] = harnessWithKeys(t).callgate("jwt.yaml");
  const { url, stop } = await listen([program, "console", ...flags]);
  t.after(stop);
  const me = (token: string) => fetch(new URL("/api/me", url), withBearerToken(token));

  assert.deepEqual(await (await me(jwt("RS256", "rsa", ["finance"]))).json(), { id: "ann", admin: false });
  assert.equal((await me(jwt("RS256", "rsa", ["staff"]))).status, 403);
  assert.equal((await me(jwt("RS256", "weak", ["finance"]))).status, 401);
});

/** A harness whose folder holds the public keys. */
function harnessWithKeys(t: TestContext): Harness {
  const harness = new Harness(t, legacy);
  const published = Object.entries(keys).map(([kid, { publicKey }]) => ({
    kid,
    ...publicKey.export({ format: "jwk" }),
  }));
  writeFileSync(join(harness.folder, "keys.json"), JSON.stringify({ keys: published }));
  return harness;
}

function jwt(alg: string, kid: KeyId, groups: string[] = []): string {
  const claims = { iss: "https://id.example.com", aud: "callgate", sub: "ann", exp: 4_000_000_000, groups };
  const signed = [{ alg, kid }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");
  const signature = sign(alg === "EdDSA" ? null : `sha${alg.slice(2)}`, Buffer.from(signed), {
    key: keys[kid].privateKey,
    dsaEncoding: "ieee-p1363",
    ...(alg.startsWith("PS") && {
      padding: constants.RSA_PKCS1_PSS_PADDING,
      saltLength: constants.RSA_PSS_SALTLEN_DIGEST,
    }),
  });
  return `${signed}.${signature.toString("base64url")}`;
}

function withBearerToken(token: string): RequestInit {
  return { headers: { authorization: `Bearer ${token}` } };
}
