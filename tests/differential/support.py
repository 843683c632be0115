"""Puts many calls to one Rego or Cedar file, through the binary that $CALLGATE names."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Case:
    """One request. For a resource or a prompt, `tool` holds its URI or name."""

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    caller: str = "anonymous"
    groups: Sequence[str] = ()
    claims: Mapping[str, Any] = field(default_factory=dict)
    kind: str = "tool"
    # Further keys of a test case, such as `category`, `server` or `time`.
    extra: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    decision: str
    code: str | None
    reason: str | None


def decide(
    folder: Path, entry: Mapping[str, Any], cases: Sequence[Case], servers: Sequence[str] = ()
) -> list[Outcome]:
    """Judges each case by a policy whose only plugin is `entry`, with paths relative to `folder`."""
    policy: dict[str, Any] = {"version": "1", "default": "allow", "plugins": [entry]}
    if servers:
        # `callgate test` starts no server.
        policy["servers"] = {alias: {"command": "unused"} for alias in servers}
    (folder / "policy.yaml").write_text(json.dumps(policy))
    (folder / "cases.json").write_text(json.dumps([written(case) for case in cases]))

    # The tests of one run share a home, and so compile each guest once.
    home = folder.parent / "home"
    environment = {"PATH": os.environ["PATH"], "HOME": str(home)}
    command = [os.environ["CALLGATE"], "test", "--json", "-c", "policy.yaml", "cases.json"]
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert run.stdout, run.stderr
    results = json.loads(run.stdout)["cases"]
    assert len(results) == len(cases)
    return [Outcome(result["decision"], result["code"], result["reason"]) for result in results]


def written(case: Case) -> dict[str, Any]:
    """The case as `callgate test` reads it. Its `expect` is required there, and is not used here."""
    caller = {"id": case.caller, "groups": list(case.groups), "claims": case.claims}
    arguments = {} if case.kind == "resource" else {"arguments": case.arguments}
    return {case.kind: case.tool, **arguments, "caller": caller, **case.extra, "expect": "allow"}
