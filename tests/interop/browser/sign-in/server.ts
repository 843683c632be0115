/** An official MCP server that takes a provider's opaque tokens. Its one tool says whose token it got. */

import type { TestContext } from "node:test";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { serve } from "./http.ts";
import type { RunningProvider } from "./provider.ts";

const METADATA = "/.well-known/oauth-protected-resource/mcp";

export interface ProtectedServer {
  url: string;
  /** The token of each request, oldest first. */
  tokens: string[];
}

export async function startServer(
  test: TestContext,
  { issuer, provider }: RunningProvider,
  scope: string,
): Promise<ProtectedServer> {
  const tokens: string[] = [];
  const origin = await serve(test, (origin) => async (request, response) => {
    const resource = `${origin}/mcp`;
    if (request.url === METADATA) {
      response.writeHead(200, { "content-type": "application/json" });
      response.end(JSON.stringify({ resource, authorization_servers: [issuer], scopes_supported: [scope] }));
      return;
    }
    const value = request.headers.authorization?.replace(/^Bearer /, "") ?? "";
    if (value) tokens.push(value);
    const personal = await provider.AccessToken.find(value);
    const token = personal ?? (await provider.ClientCredentials.find(value));
    if (token?.aud !== resource || !token.scopes.has(scope)) {
      response
        .writeHead(401, { "www-authenticate": `Bearer resource_metadata="${origin}${METADATA}"` })
        .end();
      return;
    }
    const server = new McpServer({ name: "protected", version: "1" });
    const text = personal?.accountId ?? `the client ${token.clientId}`;
    server.registerTool("whoami", {}, () => ({ content: [{ type: "text", text }] }));
    const transport = new StreamableHTTPServerTransport({ enableJsonResponse: true });
    await server.connect(transport);
    await transport.handleRequest(request, response);
  });
  return { url: `${origin}/mcp`, tokens };
}
