/** The two official TypeScript clients, behind the few methods that the tests use. */

import type { Stream } from "node:stream";
import {
  Client as CurrentClient,
  StreamableHTTPClientTransport as CurrentHttp,
  SSEClientTransport as CurrentSse,
} from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentStdio } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport as LegacySse } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport as LegacyStdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as LegacyHttp } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as schemas from "@modelcontextprotocol/sdk/types.js";

export type Command = [program: string, ...args: string[]];
export type Address = Command | { http: URL; token?: string } | { sse: URL };
export type Result = Record<string, unknown>;

export interface Client {
  callTool(call: { name: string; arguments: Result; _meta?: { progressToken: string } }): Promise<Result>;
  listTools(): Promise<{ tools: { name: string }[] }>;
  listResources(): Promise<{ resources: { uri: string }[] }>;
  readResource(resource: { uri: string }): Promise<Result>;
  listPrompts(): Promise<Result>;
  getPrompt(prompt: { name: string }): Promise<Result>;
  request(request: { method: string }, schema: typeof schemas.ResultSchema): Promise<Result>;
  close(): Promise<void>;
  getNegotiatedProtocolVersion?(): string | undefined;
}

/** What reaches a client besides its answers. */
export interface Received {
  progress: number[];
  stderr: string;
}

export type Connect = (address: Address, root: string, received: Received) => Promise<Client>;

const info = { name: "interop", version: "1" };
const capabilities = { sampling: {}, roots: {}, elicitation: { form: {} } };

export const legacy: Connect = async (address, root, received) => {
  const client = new LegacyClient(info, { capabilities });
  client.setRequestHandler(schemas.CreateMessageRequestSchema, sample);
  client.setRequestHandler(schemas.ElicitRequestSchema, elicit);
  client.setRequestHandler(schemas.ListRootsRequestSchema, () => ({ roots: [{ uri: root }] }));
  client.setNotificationHandler(schemas.ProgressNotificationSchema, ({ params }) => {
    received.progress.push(params.progress);
  });
  if ("http" in address) await client.connect(new LegacyHttp(address.http, withBearerToken(address.token)));
  else if ("sse" in address) await client.connect(new LegacySse(address.sse));
  else await client.connect(captureStderr(new LegacyStdio(child(address)), received));
  return client;
};

const negotiating =
  (mode: "auto" | "legacy"): Connect =>
  async (address, root, received) => {
    const client = new CurrentClient(info, { capabilities, versionNegotiation: { mode } });
    client.setRequestHandler("sampling/createMessage", sample);
    client.setRequestHandler("elicitation/create", elicit);
    client.setRequestHandler("roots/list", () => ({ roots: [{ uri: root }] }));
    client.setNotificationHandler("notifications/progress", ({ params }) => {
      received.progress.push(params.progress);
    });
    if ("http" in address)
      await client.connect(new CurrentHttp(address.http, withBearerToken(address.token)));
    else if ("sse" in address) await client.connect(new CurrentSse(address.sse));
    else await client.connect(captureStderr(new CurrentStdio(child(address)), received));
    return client;
  };

/** The 2.x client, which tries 2026-07-28 first. */
export const current = negotiating("auto");
/** The 2.x client, which goes straight to `initialize`. */
export const handshaking = negotiating("legacy");

function withBearerToken(token?: string): { requestInit?: RequestInit } {
  return token ? { requestInit: { headers: { Authorization: `Bearer ${token}` } } } : {};
}

function child([command, ...args]: Command) {
  return { command, args, env: { CALLGATE_DESKTOP_NOTIFICATIONS: "off" }, stderr: "pipe" as const };
}

function captureStderr<Stdio extends { stderr: Stream | null }>(transport: Stdio, received: Received): Stdio {
  transport.stderr?.on("data", (chunk) => {
    received.stderr += chunk;
  });
  return transport;
}

/** Quotes the prompt, so that a result shows that both directions arrived whole. */
function sample({ params }: { params: { messages: { content: unknown }[] } }) {
  const prompt = schemas.TextContentSchema.parse(params.messages[0]?.content).text;
  return { model: "stand-in", role: "assistant", content: { type: "text", text: `Re: ${prompt}` } } as const;
}

function elicit() {
  return { action: "accept", content: { name: "Ada" } } as const;
}
