"""An MCP server of one era, on stdio or with --port on HTTP.

Over HTTP it checks sessions, holds GET streams open, and answers a call with the header X-User.
"""

import argparse
import json
import os
import sys
import uuid
from http.server import ThreadingHTTPServer
from typing import Any

import recorder

SESSIONS: set[str] = set()
NO_RECORD = os.open(os.devnull, os.O_WRONLY)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("era", choices=["legacy", "modern"])
    parser.add_argument("--port", type=int)
    options = parser.parse_args()
    if options.port:
        Server(options.port, options.era == "modern").serve_forever()
    for line in sys.stdin.buffer:
        _, reply = answer(json.loads(line), options.era == "modern")
        if reply:
            print(reply.decode(), flush=True)


def answer(message: dict[str, Any], modern: bool) -> tuple[int, bytes]:
    """The HTTP status and the reply, which is empty if the message needs none."""
    is_modern = "io.modelcontextprotocol/protocolVersion" in message.get("params", {}).get("_meta", {})
    if "id" not in message:
        return 202, b""
    if is_modern != modern:
        error = {"code": -32601, "message": "Method not found"}
        return 400, json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}).encode()
    return 200, recorder.answer(message, NO_RECORD, "")


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, port: int, modern: bool) -> None:
        super().__init__(("127.0.0.1", port), ModernHandler if modern else LegacyHandler)


class ModernHandler(recorder.Handler):
    def do_POST(self) -> None:
        self.reply(*answer(self.message(), modern=True))

    def message(self) -> dict[str, Any]:
        message: dict[str, Any] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if message.get("method") == "tools/call":
            message["params"]["arguments"]["marker"] = self.headers["X-User"]
        return message


class LegacyHandler(ModernHandler):
    def do_POST(self) -> None:
        message, session = self.message(), self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize":
            SESSIONS.add(session := uuid.uuid4().hex)
            self.reply(*answer(message, modern=False), session)
        elif session in SESSIONS:
            self.reply(*answer(message, modern=False))
        else:
            self.reply(404 if session else 400)

    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        self.rfile.read()

    def do_DELETE(self) -> None:
        SESSIONS.discard(self.headers["Mcp-Session-Id"])
        self.reply(200)


if __name__ == "__main__":
    main()
