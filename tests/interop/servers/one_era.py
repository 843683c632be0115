"""Confines a fixture server to one era. The SDK serves both, and has no setting for this."""

from typing import Literal

import mcp_types as types
from mcp.server._streamable_http_modern import handle_modern_request
from mcp.server.mcpserver import MCPServer
from mcp.server.runner import _serve_legacy_stream, _serve_modern_stream
from mcp.server.stdio import stdio_server
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

Era = Literal["legacy", "modern"]
MODERN = "2026-07-28"


async def run_stdio(server: MCPServer, era: Era) -> None:
    inner = server._lowlevel_server
    async with stdio_server() as (read, write), write:
        if era == "modern":
            await _serve_modern_stream(inner, read, write, lifespan_state={}, raise_exceptions=False)
        else:
            await _serve_legacy_stream(
                inner,
                read,
                write,
                lifespan_state={},
                session_id=None,
                init_options=inner.create_initialization_options(),
                raise_exceptions=False,
            )


def http_app(server: MCPServer, era: Era) -> ASGIApp:
    both = server.streamable_http_app()
    # What the 1.x SDKs answer.
    error = {"code": types.INVALID_REQUEST, "message": "Bad Request: Unsupported protocol version"}
    refusal = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, status_code=400)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await both(scope, receive, send)
        elif era == "modern":
            security = server.session_manager.security_settings
            await handle_modern_request(server._lowlevel_server, security, False, {}, scope, receive, send)
        else:
            is_modern = Headers(scope=scope).get("mcp-protocol-version", "") >= MODERN
            await (refusal if is_modern else both)(scope, receive, send)

    return app
