"""An MCP server on stdio. A call's answer is `answer_bytes` long, if its arguments say so."""

import json
import sys
from typing import Any


def reply(request: dict[str, Any]) -> str:
    params = request.get("params", {})
    result: dict[str, Any] = {"content": [], "tools": [], "padding": ""}
    if request["method"] == "initialize":
        info = {"name": "limits", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {}, "serverInfo": info}
    text = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
    missing: int = params.get("arguments", {}).get("answer_bytes", 0) - len(text)
    return text.replace('"padding": ""', f'"padding": "{"x" * missing}"')


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        message = json.loads(line)
        if "id" in message and "method" in message:
            print(reply(message), flush=True)
