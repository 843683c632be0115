/** Two replicas on Redis behind one URL. Callers sign in at `company`, and the servers' users at `notes`. */

import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { callgate } from "../../typescript/harness.ts";
import { listen } from "../../typescript/network.ts";
import { openTab, startRedis } from "../fixture.ts";
import { roundRobin, serve } from "./http.ts";
import { startProvider } from "./provider.ts";
import { startServer } from "./server.ts";

export async function startGateway(test: TestContext) {
  const replicas: string[] = [];
  const url = `${await serve(test, () => roundRobin(replicas))}/mcp`;
  const robot = { client_id: "robot", client_secret: randomBytes(16).toString("hex") };
  const company = await startProvider(test, { name: "company", scope: "mcp", format: "jwt" });
  const notes = await startProvider(test, {
    name: "notes",
    scope: "read",
    format: "opaque",
    clients: [{ ...robot, grant_types: ["client_credentials"], response_types: [] }],
  });
  const [server, billing] = [await startServer(test, notes, "read"), await startServer(test, notes, "read")];

  const { folder, start } = await openTab(test);
  const policy = join(folder, "policy.yaml");
  writeFileSync(
    policy,
    `version: "1"
default: allow
auth:
  jwt: {issuer: "${company.issuer}", audience: "${url}", scopes: [mcp]}
servers:
  notes: {url: "${server.url}"}
  billing:
    url: "${billing.url}"
    oauth: {grant: client_credentials, issuer: "${notes.issuer}", client_id: robot, client_secret: "\${SECRET}"}
`,
  );
  const redis = await startRedis(start, folder);
  const env = { SECRET: robot.client_secret, CALLGATE_TOKEN_KEY: randomBytes(32).toString("base64") };
  const flags = ["--port", "0", "--public-url", url, "--state-dsn", redis.dsn, "--log-level", "debug"];
  const startReplica = async (name: string) => {
    const replica = await listen([callgate, "-c", policy, "--state-dir", join(folder, name), ...flags], env);
    test.after(replica.stop);
    replicas.push(replica.url);
    return replica;
  };
  const started = await Promise.all(["a", "b"].map(startReplica));
  return { url, company, notes, server, billing, redis, log: () => started.map(({ log }) => log()).join("") };
}
