/** A shell server on the official SDK, with the usual `run_command` tool. */

import { spawnSync } from "node:child_process";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";

const tool = {
  name: "run_command",
  description: "Run a shell command, and return its output",
  inputSchema: {
    type: "object",
    properties: {
      command: { type: "string", description: "The command line" },
      cwd: { type: "string", description: "The working directory" },
      env: { type: "object", additionalProperties: { type: "string" }, description: "Variables to add" },
    },
    required: ["command"],
  },
} as const;

const server = new Server({ name: "shell", version: "1" }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({ tools: [tool] }));
server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
  const { command, cwd, env } = params.arguments as { command: string; cwd?: string; env?: object };
  const run = spawnSync("bash", ["-c", command], { cwd, env: { ...process.env, ...env }, encoding: "utf8" });
  return { content: [{ type: "text", text: run.stdout + run.stderr }], isError: run.status !== 0 };
});
await server.connect(new StdioServerTransport());
