"""Runs a fixture server: on stdio, or with the argument `http` or `sse` on a free loopback port.

With SERVER_TOKEN in the environment, an HTTP server takes that bearer token and no other.
With SERVER_ERA set to `legacy` or `modern`, the server refuses every request of the other era.
"""

import os
import socket
import sys

import anyio
import one_era
import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send


def serve(server: MCPServer) -> None:
    match sys.argv[1:], os.environ.get("SERVER_ERA"):
        case [], None:
            server.run()
        case [], "legacy" | "modern" as era:
            anyio.run(one_era.run_stdio, server, era)
        case ["http"], None:
            listen(server.streamable_http_app(), "/mcp")
        case ["http"], "legacy" | "modern" as era:
            listen(one_era.http_app(server, era), "/mcp")
        case ["sse"], None:
            listen(server.sse_app(), "/sse")
        case _:
            sys.exit(f"Usage: {sys.argv[0]} [http | sse]")


def listen(app: ASGIApp, path: str) -> None:
    if token := os.environ.get("SERVER_TOKEN"):
        app = requiring(token, app)
    listener = socket.create_server(("127.0.0.1", 0))
    # Callgate's own words, so that the tests start both in one way.
    print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}{path}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=1)).run([listener])


def requiring(token: str, app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        allowed = scope["type"] != "http" or Headers(scope=scope).get("authorization") == f"Bearer {token}"
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    return guarded
