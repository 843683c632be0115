"""Processes that listen on loopback: the fixture servers, and Callgate."""

import os
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import CALLGATE, POLICIES, TIMEOUT_S


def callgate(folder: Path, policy: str, *arguments: str) -> list[str]:
    return [CALLGATE, "-c", str(POLICIES / policy), "--state-dir", str(folder / "state"), *arguments]


@contextmanager
def listening(command: list[str], log: Path, **environment: str) -> Iterator[str]:
    """Runs `command` for as long as the block lasts, and gives the URL that it announces."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=os.environ | environment
        )
    try:
        deadline = time.monotonic() + TIMEOUT_S
        while not (found := re.search(rb"listening on (http://127\.0\.0\.1:\S+)\s", log.read_bytes())):
            assert process.poll() is None and time.monotonic() < deadline, f"{command} did not listen"
            time.sleep(0.01)
        yield found[1].decode()
    finally:
        process.terminate()
        try:
            process.wait(TIMEOUT_S)
        finally:
            process.kill()
            # pytest shows this only for a test that failed.
            print(log.read_text(errors="replace"))
