"""The processes and files of a stress run. Everything listens on loopback, and is ended by its id."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

os.environ["CALLGATE_DESKTOP_NOTIFICATIONS"] = "off"

RECORDER = [sys.executable, "-S", str(Path(__file__).resolve().with_name("recorder.py"))]


@dataclass
class Service:
    """A child that listens on a port, and can be killed and started again."""

    command: list[str]
    port: int
    log: Path
    process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        deadline = time.monotonic() + 60
        while self.running() and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return
            time.sleep(0.02)
        raise RuntimeError(f"{self.log.stem} did not start: {self.log.read_text(errors='replace')[-2000:]}")

    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self) -> int:
        if self.process is None or not self.running():
            raise RuntimeError(f"{self.log.stem} ended by itself; see {self.log}")
        return self.process.pid

    def resident_bytes(self) -> int:
        kib = subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])
        return int(kib) << 10

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self, patience: float = 5) -> None:
        """SIGTERM first, so that a proxy ends its own children."""
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(patience)
        self.kill()


class Harness:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.services: list[Service] = []
        self.callgate = os.environ.get("CALLGATE", "callgate")
        self.keep = True

    def start(self, name: str, *command: str | Path, port: int | None = None) -> Service:
        """Starts a service. PORT, as a word of its command, becomes a free port."""
        port = port or free_port()
        words = [str(port) if word == "PORT" else str(word) for word in command]
        service = Service(words, port, self.folder / f"{name}.log")
        self.services.append(service)
        service.start()
        return service

    def redis(self) -> Service:
        flags = ["--bind", "127.0.0.1", "--port", "PORT", "--save", "", "--dir", str(self.folder)]
        return self.start("redis", "redis-server", *flags)

    def proxy(self, name: str, *flags: str, policy: str = "policy.json", drain: int = 1) -> Service:
        path = self.folder / policy
        return self.start(name, self.callgate, "-c", path, "--port", "PORT", "--drain", str(drain), *flags)

    def replace(self, name: str, text: str) -> None:
        """Changes a file atomically."""
        draft = self.folder / f"{name}.new"
        draft.write_text(text)
        draft.replace(self.folder / name)


@contextlib.contextmanager
def new_harness() -> Iterator[Harness]:
    """Its folder stays for study, unless `keep` is cleared."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    harness = Harness(Path(tempfile.mkdtemp(prefix="callgate-stress-")))
    try:
        yield harness
    finally:
        for service in reversed(harness.services):
            service.stop()
        if harness.keep:
            print(f"The logs and the state are in {harness.folder}")
        else:
            shutil.rmtree(harness.folder)


def state_flags(folder: Path, redis: Service | None, prefix: str = "stress") -> list[str]:
    dsn = ["--state-dsn", f"redis://127.0.0.1:{redis.port}"] if redis else []
    return ["--state-dir", str(folder), "--state-prefix", prefix, *dsn]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def plugin(decision: str, version: int) -> str:
    """A plugin with one decision. Its state is a checksum of its input, so most calls change it."""
    verdict = json.dumps({"state": "?", "decision": decision, "reason": f"version {version}"})
    return f"""(module
  (import "callgate_v1" "read_input" (func $read (param i32)))
  (import "callgate_v1" "write_output" (func $write (param i32 i32)))
  (memory (export "memory") 1)
  (data (i32.const 0) {json.dumps(verdict)})
  (func (export "evaluate") (param $left i32) (local $sum i32)
    (call $read (i32.const 1024))
    (loop $bytes
      (local.set $left (i32.sub (local.get $left) (i32.const 1)))
      (local.set $sum (i32.add (local.get $sum) (i32.load8_u offset=1024 (local.get $left))))
      (br_if $bytes (local.get $left)))
    (i32.store8 (i32.const {verdict.index("?")})
      (i32.add (i32.const 97) (i32.rem_u (local.get $sum) (i32.const 26))))
    (call $write (i32.const 0) (i32.const {len(verdict)}))))
"""
