"""An MCP server whose tools and prompts answer with their arguments, and whose resources hold their URI."""

import json
import sys
from typing import Any

TOOLS = {"pay": {}, "crash": {}, "wipe": {"destructiveHint": True}, "tidy": {"destructiveHint": False}}


def result_of(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        return {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}, "resources": {}, "prompts": {}},
            "serverInfo": {"name": "echo", "version": "1"},
        }
    if method == "tools/list":
        schema = {"type": "object"}
        return {
            "tools": [{"name": name, "inputSchema": schema, "annotations": TOOLS[name]} for name in TOOLS]
        }
    arguments = {"type": "text", "text": json.dumps(params.get("arguments"))}
    if method == "tools/call":
        return {"content": [arguments]}
    if method == "prompts/get":
        return {"messages": [{"role": "user", "content": arguments}]}
    if method == "resources/read":
        return {"contents": [{"uri": params["uri"], "text": params["uri"]}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message:
            result = result_of(message["method"], message.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}), flush=True)
