"""The fault test passes on a sound set-up, and each of its checks trips on a sabotaged one.

STRESS_STORE=sqlite runs these without Redis.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def faults(*flags: str) -> tuple[int, set[str]]:
    """The exit status, and the checks that failed."""
    program, store = Path(__file__).with_name("faults.py"), os.environ.get("STRESS_STORE", "redis")
    command = [sys.executable, "-B", str(program), "--seed", "1", "--store", store, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output, _ = process.communicate(timeout=180)
        finally:
            # Not a kill, for it must end its own children.
            process.terminate()
    print(output)
    return process.returncode, set(re.findall(r"^FAILED ([a-z ]+):", output, re.MULTILINE))


def test_faults_let_nothing_through() -> None:
    assert faults("--seconds", "20") == (0, set())


def test_the_checks_of_single_faults_can_fail() -> None:
    kinds = ["paused_writer", "brief_prefix", "absent_plugin", "absent_lock", "failing_tool"]
    status, failed = faults("--seconds", "2", "--sabotage", "monitor", *(f"--fault={kind}" for kind in kinds))
    assert status == 1
    assert {"paused writer", "brief prefix", "absent plugin", "absent lock", "refunded"} <= failed


def test_answers_that_pile_up_are_caught() -> None:
    status, failed = faults("--seconds", "2", "--sabotage", "buffers", "--fault", "unread_answers")
    assert status == 1
    assert "unbounded" in failed


@pytest.mark.parametrize(
    ("sabotage", "checks"),
    [
        ("prefixes", {"over the limit"}),
        ("monitor", {"forbidden", "unapproved"}),
        ("twice", {"run twice"}),
        ("audit", {"unaudited"}),
    ],
)
def test_sabotage_is_caught(sabotage: str, checks: set[str]) -> None:
    status, failed = faults("--seconds", "2", "--sabotage", sabotage)
    assert status == 1
    assert checks <= failed
