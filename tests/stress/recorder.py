"""An MCP server, legacy and modern, that appends each call to a record before it answers.

It speaks stdio, or HTTP with --port. With --twice-to it is a faulty relay, which sends every call twice.
"""

import argparse
import contextlib
import json
import os
import sys
import time
import uuid
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

MODERN = "2026-07-28"
TOOLS = (
    "echo",
    "limited",
    "capped",
    "held",
    "forbidden",
    "guarded",
    "hidden",
    "unlisted",
    "failing",
    "changed",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int)
    parser.add_argument("--record", default=os.devnull)
    parser.add_argument("--twice-to", type=int, metavar="PORT")
    parser.add_argument("--description", default="", help="of the tool `changed`")
    options = parser.parse_args()
    record = os.open(options.record, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    if options.port:
        Server(options.port, record, options.twice_to, options.description).serve_forever()
    for line in sys.stdin.buffer:
        if reply := answer(json.loads(line), record, options.description):
            print(reply.decode(), flush=True)


def answer(message: dict[str, Any], record: int, description: str) -> bytes:
    """The reply to a message; empty if it needs none."""
    method, params = message.get("method"), message.get("params", {})
    result: dict[str, Any] = {}
    info = {"capabilities": {"tools": {}}, "serverInfo": {"name": "recorder", "version": "1"}}
    if method == "initialize":
        result = {"protocolVersion": params["protocolVersion"], **info}
    elif method == "server/discover":
        result = {"supportedVersions": [MODERN], **info}
    elif method == "tools/list":
        tools = {name: {"name": name, "inputSchema": {"type": "object"}} for name in TOOLS}
        tools["changed"]["description"] = description
        result = {"tools": list(tools.values())}
    elif method == "tools/call":
        arguments = params.get("arguments", {})
        os.write(record, json.dumps({"tool": params["name"], **arguments}).encode() + b"\n")
        time.sleep(arguments.get("sleep", 0))
        if params["name"] == "failing":
            error = {"code": -32603, "message": "failed after it had acted"}
            return json.dumps({"jsonrpc": "2.0", "id": message["id"], "error": error}).encode()
        text = arguments.get("marker", "") + "x" * arguments.get("padding", 0)
        result = {"content": [{"type": "text", "text": text}]}
    if "io.modelcontextprotocol/protocolVersion" in params.get("_meta", {}):
        result["resultType"] = "complete"
    if method is None or "id" not in message:
        return b""
    return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}).encode()


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, record: int, twice_to: int | None, description: str) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.record, self.twice_to, self.description = record, twice_to, description


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        # Peers are killed on purpose.
        with contextlib.suppress(OSError, HTTPException):
            super().handle()

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        message = json.loads(body)
        if self.server.twice_to and message.get("method") == "tools/call":
            relay(self.server.twice_to, body)
            reply = relay(self.server.twice_to, body)
        else:
            reply = answer(message, self.server.record, self.server.description)
        session = uuid.uuid4().hex if message.get("method") == "initialize" else None
        self.reply(200 if reply else 202, reply, session)

    def do_GET(self) -> None:
        self.reply(405)

    def do_DELETE(self) -> None:
        self.reply(200)

    def reply(self, status: int, body: bytes = b"", new_session: str | None = None) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if new_session:
            self.send_header("Mcp-Session-Id", new_session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def relay(port: int, body: bytes) -> bytes:
    with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request("POST", "/mcp", body)
        return connection.getresponse().read()


if __name__ == "__main__":
    main()
