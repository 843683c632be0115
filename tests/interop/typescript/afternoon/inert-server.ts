/**
 * Lists the tools that the file in its first argument has, and runs none of them.
 * It stands in for a real server, so that a harmful call that Callgate misses does nothing.
 */

import { readFileSync } from "node:fs";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const list = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"));
const server = new Server({ name: "inert", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => list);
server.setRequestHandler(CallToolRequestSchema, () => ({ content: [] }));
await server.connect(new StdioServerTransport());
