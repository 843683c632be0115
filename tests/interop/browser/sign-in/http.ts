/** HTTP servers on loopback that end with their test. */

import { once } from "node:events";
import { createServer, type RequestListener, request } from "node:http";
import type { AddressInfo } from "node:net";
import type { TestContext } from "node:test";

/** Returns the origin. `handler` is given it too, since a provider must know its own URL. */
export async function serve(
  test: TestContext,
  handler: (origin: string) => RequestListener,
): Promise<string> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  server.on("request", handler(origin));
  test.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return origin;
}

/** A load balancer with no affinity. Browsers and MCP clients each go to the next of `replicas` every time. */
export function roundRobin(replicas: string[]): RequestListener {
  const turns = { browser: 0, client: 0 };
  return (incoming, outgoing) => {
    const turn = turns[incoming.url?.startsWith("/oauth/") ? "browser" : "client"]++;
    const url = new URL(incoming.url ?? "/", replicas[turn % replicas.length]);
    const forwarded = request(url, { method: incoming.method, headers: incoming.headers }, (response) => {
      outgoing.writeHead(response.statusCode ?? 502, response.headers).flushHeaders();
      response.pipe(outgoing);
    });
    forwarded.on("error", () => outgoing.destroy());
    outgoing.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded);
  };
}
