/** The two official TypeScript clients, behind the few methods that the tests use. */

import { Client as CurrentClient } from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentTransport } from "@modelcontextprotocol/client/stdio";
import { Client as LegacyClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as LegacyTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as schemas from "@modelcontextprotocol/sdk/types.js";

export type Command = [program: string, ...args: string[]];
export type Result = Record<string, unknown>;

export interface Client {
  callTool(call: { name: string; arguments: Result; _meta?: { progressToken: string } }): Promise<Result>;
  listTools(): Promise<{ tools: { name: string }[] }>;
  listResources(): Promise<{ resources: { uri: string }[] }>;
  readResource(resource: { uri: string }): Promise<Result>;
  listPrompts(): Promise<Result>;
  getPrompt(prompt: { name: string }): Promise<Result>;
  close(): Promise<void>;
  getNegotiatedProtocolVersion?(): string | undefined;
}

/** What reaches a client besides its answers. */
export interface Heard {
  progress: number[];
  stderr: string;
}

export type Connect = (command: Command, root: string, heard: Heard) => Promise<Client>;

const info = { name: "interop", version: "1" };
const capabilities = { sampling: {}, roots: {}, elicitation: { form: {} } };

export const legacy: Connect = async ([command, ...args], root, heard) => {
  const client = new LegacyClient(info, { capabilities });
  client.setRequestHandler(schemas.CreateMessageRequestSchema, sample);
  client.setRequestHandler(schemas.ElicitRequestSchema, elicit);
  client.setRequestHandler(schemas.ListRootsRequestSchema, () => ({ roots: [{ uri: root }] }));
  client.setNotificationHandler(schemas.ProgressNotificationSchema, ({ params }) => {
    heard.progress.push(params.progress);
  });
  const transport = new LegacyTransport({ command, args, stderr: "pipe" });
  transport.stderr?.on("data", (chunk) => {
    heard.stderr += chunk;
  });
  await client.connect(transport);
  return client;
};

export const current: Connect = async ([command, ...args], root, heard) => {
  const client = new CurrentClient(info, { capabilities, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler("sampling/createMessage", sample);
  client.setRequestHandler("elicitation/create", elicit);
  client.setRequestHandler("roots/list", () => ({ roots: [{ uri: root }] }));
  client.setNotificationHandler("notifications/progress", ({ params }) => {
    heard.progress.push(params.progress);
  });
  const transport = new CurrentTransport({ command, args, stderr: "pipe" });
  transport.stderr?.on("data", (chunk) => {
    heard.stderr += chunk;
  });
  await client.connect(transport);
  return client;
};

/** Quotes the prompt, so that a result shows that both directions arrived whole. */
function sample({ params }: { params: { messages: { content: unknown }[] } }) {
  const prompt = schemas.TextContentSchema.parse(params.messages[0]?.content).text;
  return { model: "stand-in", role: "assistant", content: { type: "text", text: `Re: ${prompt}` } } as const;
}

function elicit() {
  return { action: "accept", content: { name: "Ada" } } as const;
}
