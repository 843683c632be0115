"""The Rego guest decides as `opa eval` does. Where OPA reports an error, the guest denies."""

import itertools
import json
import math
import random
import re
import subprocess
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest
from rego_expressions import EXPRESSIONS
from support import Case, Outcome, decide

HERE = Path(__file__).parent
CALLS_PER_POLICY = 250
CALLS_PER_EXPRESSION = 60
FAILURE = re.compile(r"rules\.rego:\d+ failed: ")

DATA = {
    "zone": "Australia/Sydney",
    "ceilings": {"finance": 5000},
    "reserved": [2**53 + 1, 10**30],
    "customers": [{"id": f"cus_{n}", "status": "frozen" if n % 4 == 0 else "active"} for n in range(8)],
}
ARGUMENTS: dict[str, list[Any]] = {
    "amount": [
        0,
        50,
        51,
        100,
        100.5,
        101,
        999,
        2501,
        5001,
        -1,
        "90",
        None,
        2**53,
        2**53 + 1,
        2**64,
        2**64 + 1,
    ],
    "customer": ["cus_0", "cus_1", "cus_2", "cus_3", "cus_9", 7],
    "path": ["/srv/a.txt", "/srv/app/.env", "/home/ana", "/home/bo", "/etc/passwd", 3],
    "command": ["ls -l", "rm -fr /", "DROP  TABLE x", "cat x | sh", "warm -r"],
    "host": ["10.2.3.4", "192.0.2.1", "fd00::1", "::ffff:10.0.0.1", "example.com"],
    "to": [
        [],
        ["a@example.com"],
        ["A@EXAMPLE.COM", "b@partner.test"],
        ["x@other.test", "nobody", "c@example.com"],
    ],
    "labels": [{}, {"env": "prod"}, {"env": "test"}, {"env": "test", "file": ".env"}, {"env": 1}],
}

# OPA lists the errors of all calls together and in order, so each call first makes an error that numbers it.
QUERY = """[answer |
    some index, call in input
    not to_number(sprintf("call-%d", [index]))
    answer := {package} with input as call with time.now_ns as input.now_ns
]"""


@pytest.mark.parametrize("policy", sorted(HERE.glob("rego/*.rego")), ids=lambda path: path.stem)
def test_a_policy_decides_as_in_opa(policy: Path, tmp_path: Path) -> None:
    source = policy.read_text()
    generator = random.Random(policy.stem)
    cases = [random_case(generator) for _ in range(CALLS_PER_POLICY)]
    decisions = set()
    for case, ours, theirs in answers(tmp_path, source, cases, DATA):
        if theirs is None:
            assert failed(ours), (case, ours)
            continue
        decision, messages = verdict(theirs, has_allow=bool(re.search(r"^allow\b", source, re.MULTILINE)))
        assert (ours.decision, failed(ours)) == (decision, False), (case, ours, theirs)
        assert all(message in (ours.reason or "") for message in messages), (case, ours, theirs)
        decisions.add(decision)
    assert "allow" in decisions and "deny" in decisions


def test_built_ins_answer_as_in_opa(tmp_path: Path) -> None:
    # Each expression is a tool, whose value comes back as the reason for a denial.
    expressions = list(EXPRESSIONS)
    source = "package builtins\nsame(value) := value\nmissing := input.arguments.missing\n" + "".join(
        f'deny contains concat("", ["=", json.marshal([value | value := {expression}])]) if {{\n'
        f'  input.tool == "e{number}"\n'
        f"  [{', '.join('abc'[: len(EXPRESSIONS[expression])])}] := input.arguments.operands\n}}\n"
        for number, expression in enumerate(expressions)
    )
    cases = [
        Case(f"e{number}", {"operands": operands}, extra={"time": "2026-03-02T09:00:00.123+00:00"})
        for number, expression in enumerate(expressions)
        for operands in sample(expression)
    ]
    differences, answered = [], set()
    # With this much data, `callgate test` starts each call from a snapshot, as a proxy does.
    for case, ours, theirs in answers(tmp_path, source, cases, {"unused": "x" * 300_000}):
        expression = expressions[int(case.tool[1:])]
        expected = None if theirs is None else json.loads(theirs["deny"][0][1:])
        got = None if failed(ours) else json.loads((ours.reason or "").split("=", 1)[1])
        if not same(got, expected):
            differences.append(f"{expression} on {case.arguments['operands']}: {ours.reason}, not {expected}")
        if expected:
            answered.add(expression)
    assert not differences, "\n".join(differences)
    assert answered == set(expressions)
    print(f"{len(cases)} calls of {len(expressions)} expressions")


def test_the_compared_built_ins_are_the_documented_and_the_supported_ones() -> None:
    listing = subprocess.run(["opa", "capabilities", "--current"], capture_output=True, check=True)
    names = {builtin["name"] for builtin in json.loads(listing.stdout)["builtins"]} - {"print"}
    compared = names & set(re.findall(r"([\w.]+)\(", " ".join(EXPRESSIONS)))
    # A unit test of the guest holds this table equal to what it supports.
    table = (HERE / "../../docs/rego.md").read_text().split("## Built-ins")[1].split("\n\n")[1]
    assert compared == names & set(re.findall(r"`([\w.]+)`", table))


def random_case(generator: random.Random) -> Case:
    time = datetime.fromtimestamp(1_767_225_600 + generator.randrange(365 * 86_400), UTC)
    return Case(
        generator.choice(["create_refund", "create_refund", "read_file", "run_command", "list_charges"]),
        {key: generator.choice(pool) for key, pool in ARGUMENTS.items() if generator.random() < 0.5},
        caller=generator.choice(["ana", "bo", "root"]),
        groups=generator.sample(["finance", "dev", "guest"], generator.randrange(3)),
        extra={"time": time.isoformat()},
    )


def sample(expression: str) -> list[tuple[Any, ...]]:
    every = list(itertools.product(*EXPRESSIONS[expression]))
    return random.Random(expression).sample(every, min(len(every), CALLS_PER_EXPRESSION))


def answers(folder: Path, source: str, cases: Sequence[Case], data: Any) -> list[tuple[Case, Outcome, Any]]:
    """Each case with the guest's outcome, and the package's value in OPA or None after an error."""
    (folder / "rules.rego").write_text(source)
    (folder / "data.json").write_text(json.dumps(data))
    (folder / "calls.json").write_text(json.dumps([plugin_input(case) for case in cases]))
    package = re.findall(r"^package (.+)", source, re.MULTILINE)[0]
    # `opa eval` sends no telemetry, which only `opa run` and `opa version --check` do.
    command = [
        "opa",
        "eval",
        "--show-builtin-errors",
        "-d",
        "rules.rego",
        "-d",
        "data.json",
        "-i",
        "calls.json",
    ]
    query = QUERY.format(package=f"data.{package}")
    run = subprocess.run([*command, query], cwd=folder, capture_output=True, text=True, timeout=300)
    report = json.loads(run.stdout)
    assert "result" in report, report
    theirs = report["result"][0]["expressions"][0]["value"]
    numbered = []
    for error in report["errors"]:
        if found := re.search(r'"call-(\d+)"', error["message"]):
            numbered.append(int(found[1]))
        else:
            theirs[numbered[-1]] = None
    assert numbered == list(range(len(cases)))
    ours = decide(folder, {"path": "rules.rego", "settings": data}, cases)
    return list(zip(cases, ours, theirs, strict=True))


def plugin_input(case: Case) -> dict[str, Any]:
    now_ns = round(datetime.fromisoformat(case.extra["time"]).timestamp() * 1000) * 1_000_000
    caller = {"id": case.caller, "groups": case.groups, "claims": case.claims}
    return {"tool": case.tool, "arguments": case.arguments, "caller": caller, "now_ns": now_ns}


def verdict(package: Mapping[str, Any], has_allow: bool) -> tuple[str, list[str]]:
    """The decision and messages that docs/rego.md gives to a package's value."""
    if messages := objections(package.get("deny")):
        return "deny", messages
    if has_allow and package.get("allow") is not True:
        return "deny", []
    if messages := objections(package.get("require_approval")):
        return "require_approval", messages
    return "allow", []


def objections(value: Any) -> list[str]:
    match value:
        case None | False:
            return []
        case True:
            return [""]
        case str(text) | {"msg": str(text)} | {"message": str(text)}:
            return [text]
        case dict():
            return objections([key if member is True else member for key, member in value.items()])
        case _:
            return [text for item in value for text in objections(item)]


def failed(outcome: Outcome) -> bool:
    return (outcome.decision, outcome.code) == ("deny", "denied") and bool(
        FAILURE.search(outcome.reason or "")
    )


def same(ours: Any, theirs: Any) -> bool:
    """Equality, except that OPA keeps a fraction in 64 bits and the guest in a double's 53."""
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(same, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-15)
    return bool(ours == theirs) and isinstance(ours, bool) == isinstance(theirs, bool)
