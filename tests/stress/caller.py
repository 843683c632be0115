"""An MCP client over HTTP that never sends anything again by itself."""

import contextlib
import itertools
import json
from http.client import HTTPConnection, HTTPException
from typing import Any

from recorder import MODERN

LEGACY = "2025-11-25"
INFO = {"name": "stress", "version": "1"}


class Failed(Exception):
    """A request got no result. The text is one word for the tally."""


class Caller:
    def __init__(
        self, port: int, modern: bool, path: str = "/mcp", name: str = "stress", token: str | None = None
    ) -> None:
        self.connection = HTTPConnection("127.0.0.1", port, timeout=10)
        self.modern, self.path, self.name, self.token = modern, path, name, token
        self.session: str | None = None
        self.ids = itertools.count(1)

    def call(self, tool: str, arguments: dict[str, Any], cut: bool = False) -> str:
        """Gives `ok`, a denial's code, or what went wrong. With `cut`, hangs up before the answer."""
        try:
            if not self.modern and self.session is None:
                self.shake_hands()
            params = {"name": tool, "arguments": arguments}
            if cut:
                self.send("tools/call", params)
                if self.connection.sock:
                    self.connection.sock.settimeout(0.1)
                with contextlib.suppress(TimeoutError):
                    self.connection.getresponse()
                self.connection.close()
                return "cut"
            result = self.request("tools/call", params)
        except Failed as failure:
            return str(failure)
        except (OSError, HTTPException):
            self.connection.close()
            return "disconnected"
        if denial := result.get("_meta", {}).get("callgate/denial"):
            return str(denial["code"])
        return "ok" if result["content"][0]["text"] == arguments["marker"] else "wrong_answer"

    def shake_hands(self) -> None:
        self.request("initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": INFO})
        self.send("notifications/initialized", {})
        self.connection.getresponse().read()

    def delete(self) -> None:
        """Ends the session, if there is one."""
        if self.session:
            with contextlib.suppress(OSError, HTTPException):
                self.connection.request("DELETE", self.path, headers=self.headers())
                self.connection.getresponse().read()
        self.abandon()

    def abandon(self) -> None:
        """Closes the connection without ending the session."""
        self.session = None
        self.connection.close()

    def request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        self.send(method, params)
        response = self.connection.getresponse()
        lines = response.read().splitlines()
        if response.status == 404:
            self.session = None
        if response.status != 200:
            raise Failed(f"http_{response.status}")
        self.session = response.getheader("Mcp-Session-Id", self.session)
        for line in lines:
            data = line.removeprefix(b"data:").strip()
            if data.startswith(b"{") and "result" in (message := json.loads(data)):
                return dict(message["result"])
        raise Failed("error")

    def send(self, method: str, params: dict[str, Any]) -> None:
        headers = self.headers()
        if self.modern:
            headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
            meta = {"protocolVersion": MODERN, "clientInfo": INFO, "clientCapabilities": {}}
            params = {**params, "_meta": {f"io.modelcontextprotocol/{key}": meta[key] for key in meta}}
        message: dict[str, Any] = {"jsonrpc": "2.0", "method": method, "params": params}
        if not method.startswith("notifications/"):
            message["id"] = next(self.ids)
        self.connection.request("POST", self.path, json.dumps(message).encode(), headers)

    def headers(self) -> dict[str, str]:
        return {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": MODERN if self.modern else LEGACY,
            "X-Client": self.name,
            **({"Authorization": f"Bearer {self.token}"} if self.token else {}),
            **({"Mcp-Session-Id": self.session} if self.session else {}),
        }
