"""The client that the conformance suite starts for each scenario: Callgate, with a person played around it.

This writes the policy, calls a tool on stdio, and opens the links that come back. It speaks no OAuth
itself. It prints the last answer, or else the page on which a sign-in failed.
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import tempfile
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
REVISION = os.environ["MCP_CONFORMANCE_PROTOCOL_VERSION"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
IS_MODERN = REVISION >= "2026-07-28"
CLIENT = {"name": "conformance", "version": "1"}
# More than the suite allows, so that it is Callgate that ends a loop of sign-ins.
MAX_SIGN_INS = 5


def main(server: str) -> None:
    with tempfile.TemporaryDirectory() as folder, open(os.environ["LOCK_FILE"], "w") as lock:
        # The suite starts all scenarios at once, which on a small machine outlasts Callgate's timeouts.
        fcntl.flock(lock, fcntl.LOCK_EX)
        policy = Path(folder, "policy.json")
        policy.write_text(json.dumps({"version": "1", "servers": {"s": {"url": server, **settings(server)}}}))
        command = [os.environ["CALLGATE"], "-c", str(policy), "--state-dir", f"{folder}/state"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as callgate:
            print(use_tool(callgate))


def settings(server: str) -> dict[str, Any]:
    """What an administrator would have been told to configure."""
    if SCENARIO == "auth/basic-cimd":
        return {"oauth": {"client_id": "https://conformance-test.local/client-metadata.json"}}
    if "client_secret" not in CONTEXT:
        return {}
    metadata = json.loads(browse(urljoin(server, "/.well-known/oauth-protected-resource/mcp"))[1])
    oauth = {key: CONTEXT[key] for key in ("client_id", "client_secret")}
    grant = "client_credentials" if "client-credentials" in SCENARIO else "authorization_code"
    return {"oauth": {**oauth, "grant": grant, "issuer": metadata["authorization_servers"][0]}}


def use_tool(callgate: subprocess.Popen[str]) -> str:
    if not IS_MODERN:
        ask(callgate, "initialize", {"protocolVersion": REVISION, "capabilities": {}, "clientInfo": CLIENT})
        send(callgate, {"method": "notifications/initialized"})
    for _ in range(MAX_SIGN_INS):
        ask(callgate, "tools/list", {})
        text = ask(callgate, "tools/call", {"name": "s__test-tool", "arguments": {}})
        if not (link := re.search(r"^http://\S+$", text, re.MULTILINE)):
            break
        status, page = browse(link[0])
        if status != 200:
            return page
    return text


def ask(callgate: subprocess.Popen[str], method: str, params: dict[str, Any]) -> str:
    """Returns the text of the answer."""
    if IS_MODERN:
        meta = {"protocolVersion": REVISION, "clientInfo": CLIENT, "clientCapabilities": {}}
        params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    send(callgate, {"id": 1, "method": method, "params": params})
    assert callgate.stdout
    answer = next(message for message in map(json.loads, callgate.stdout) if "id" in message)
    if "error" in answer:
        return str(answer["error"]["message"])
    return "\n".join(part["text"] for part in answer["result"].get("content", []))


def send(callgate: subprocess.Popen[str], message: dict[str, Any]) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=callgate.stdin, flush=True)


def browse(url: str) -> tuple[int, str]:
    """Follows redirects, on loopback only."""
    parts = urlsplit(url)
    assert parts.hostname in ("localhost", "127.0.0.1"), url
    connection = HTTPConnection("127.0.0.1", parts.port)
    connection.request("GET", f"{parts.path}?{parts.query}", headers={"Host": parts.netloc})
    response = connection.getresponse()
    location = response.getheader("Location")
    return browse(urljoin(url, location)) if location else (response.status, response.read().decode())


if __name__ == "__main__" and SCENARIO in os.environ["SCENARIOS"].split():
    main(sys.argv[1])
