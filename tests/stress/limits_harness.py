"""Runs $CALLGATE under a cap on time and on peak resident memory. It needs Linux."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

KIB, MIB = 1 << 10, 1 << 20
SECONDS = 30
MEMORY = 200 * MIB
SERVER = ["--", sys.executable, "-S", str(Path(__file__).with_name("limits_server.py"))]
POLICY = 'version: "1"\n'


class Callgate:
    """One process, with its policy and state in `folder`."""

    def __init__(self, folder: Path, arguments: list[str]) -> None:
        self.log = folder / "stderr"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [os.path.abspath(os.environ["CALLGATE"]), *arguments],
                cwd=folder,
                env={
                    **os.environ,
                    "HOME": str(folder),
                    "XDG_DATA_HOME": str(folder),
                    "CALLGATE_DESKTOP_NOTIFICATIONS": "off",
                },
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        assert self.process.stdin and self.process.stdout
        self.stdin: IO[bytes] = self.process.stdin
        self.stdout: IO[bytes] = self.process.stdout

    def ask(self, message: str | Iterable[bytes]) -> Any:
        """Sends one line, whole or in pieces, and reads one."""
        self.stdin.writelines([message.encode()] if isinstance(message, str) else message)
        self.stdin.write(b"\n")
        self.stdin.flush()
        line = self.stdout.readline()
        assert line, f"no answer: {self.log.read_text()[-2000:]}"
        return json.loads(line)

    def port(self) -> int:
        while not (found := re.search(r"listening on http://[\d.]+:(\d+)/", self.log.read_text())):
            assert os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
            threading.Event().wait(0.01)
        return int(found[1])


@contextmanager
def capped(folder: Path, arguments: list[str], memory: int = MEMORY) -> Iterator[Callgate]:
    """Fails if the process, or a child of it, outgrows `memory` or outlasts SECONDS."""
    callgate = Callgate(folder, arguments)
    process = callgate.process
    timer = threading.Timer(SECONDS, os.kill, [process.pid, signal.SIGKILL])
    timer.start()
    try:
        yield callgate
    finally:
        with suppress(OSError):
            callgate.stdin.close()
        if "--port" in arguments:
            os.kill(process.pid, signal.SIGTERM)
        _, status, usage = os.wait4(process.pid, 0)
        timer.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        callgate.stdout.close()
    assert process.returncode >= 0, f"it crashed, or took over {SECONDS} s: signal {-process.returncode}"
    assert usage.ru_maxrss * KIB <= memory, f"it held {usage.ru_maxrss // KIB} MiB"


@contextmanager
def proxy(folder: Path, flags: list[str], policy: str = POLICY, memory: int = MEMORY) -> Iterator[Callgate]:
    """A proxy on stdio, past its handshake. At the end it must still answer."""
    (folder / "policy.yaml").write_text(policy)
    with capped(folder, ["-c", "policy.yaml", *flags, *SERVER], memory) as callgate:
        assert "result" in callgate.ask(initialize())
        callgate.stdin.write(b'{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
        yield callgate
        assert outcome(callgate.ask(call(tool="other", id="last"))) == "allowed"


def run(folder: Path, arguments: list[str], memory: int) -> tuple[int, str]:
    """A command's exit status and all that it printed."""
    with capped(folder, arguments, memory) as callgate:
        output = callgate.stdout.read().decode()
    return callgate.process.returncode, output + callgate.log.read_text()


def post(port: int, body: str, headers: dict[str, str]) -> tuple[int, str]:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=SECONDS)
    try:
        # A refusal may come before all is written.
        with suppress(ConnectionError):
            kinds = {"Content-Type": "application/json", "Accept": "application/json"}
            connection.request("POST", "/mcp", body.encode(), kinds | headers)
        assert connection.sock
        response = http.client.HTTPResponse(connection.sock)
        response.begin()
        return response.status, response.read().decode()
    finally:
        connection.close()


def request(method: str, params: str = "{}", id: int | str = 1) -> str:
    return f'{{"jsonrpc":"2.0","id":{json.dumps(id)},"method":"{method}","params":{params}}}'


def initialize() -> str:
    """For the one revision that has batches."""
    client = {"name": "limits", "version": "1"}
    params = {"protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client}
    return request("initialize", json.dumps(params))


def call(arguments: str = "{}", tool: str = "read", id: int | str = 1) -> str:
    return request("tools/call", f'{{"name":"{tool}","arguments":{arguments}}}', id)


def padded(template: str, size: int) -> str:
    """`template`, with its `@` stretched until the whole is `size` bytes."""
    return template.replace("@", "x" * (size - len(template) + 1))


def outcome(reply: Any) -> str:
    """`allowed`, or else a code and the cause."""
    if isinstance(reply, list):
        return ", ".join(sorted({outcome(member) for member in reply}))
    if "error" in reply:
        return f"{reply['error']['code']} {reply['error']['message']}"
    denial = reply["result"].get("_meta", {}).get("callgate/denial")
    return f"{denial['code']} {reply['result']['content'][0]['text']}" if denial else "allowed"
