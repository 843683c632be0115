/** An MCP server whose tool `slow` answers only once `finish` is called. */

import { createInterface } from "node:readline";

const waiting: unknown[] = [];
const answer = (id: unknown, result: object) => console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  if (method === "initialize") {
    const serverInfo = { name: "slow", version: "1" };
    answer(id, { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo });
  } else if (method === "tools/list") {
    answer(id, { tools: ["slow", "finish"].map((name) => ({ name, inputSchema: { type: "object" } })) });
  } else if (params?.name === "slow") {
    waiting.push(id);
  } else if (params?.name === "finish") {
    for (const slow of waiting.splice(0)) answer(slow, { content: [], isError: true });
    answer(id, { content: [] });
  }
}
