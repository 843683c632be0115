"""Caps the sum of `amount`, denies what is private or destructive, and withholds confidential results."""

import json
from typing import Any

from callgate import Call, Plugin, Verdict, allow, deny

ABSENT = object()


def configure(settings: Any) -> int:
    cap = settings.get("cap") if isinstance(settings, dict) else None
    if type(cap) is not int:
        raise ValueError("`cap` must be an integer")
    return cap


def evaluate(call: Call, cap: int) -> Verdict:
    if call.kind != "tool":
        return deny(f"{call.name} is private") if is_private(call) else allow()
    if is_destructive(call):
        return deny(f"{call.name} is destructive")
    if call.tool == "crash":
        raise RuntimeError("boom")
    amount = call.argument("amount", ABSENT)
    if amount is ABSENT:
        return allow()
    # Not `isinstance`, for which True is an int.
    if type(amount) is not int or amount < 0:
        return deny("amount must be a whole number")
    spent = (call.state or {}).get("spent", 0) + amount
    if spent > cap:
        return deny(f"over the cap of {cap} for {call.tool}")
    return allow().with_state({"spent": spent})


def is_private(call: Call) -> bool:
    if call.kind == "resource":
        return call.name.startswith("ledger://private/")
    return call.name == "payroll"


def is_destructive(call: Call) -> bool:
    annotations = (call.definition or {}).get("annotations")
    return isinstance(annotations, dict) and annotations.get("destructiveHint") is True


def inspect(call: Call, cap: int) -> Verdict:
    if call.kind != "tool":
        return allow()
    return deny("confidential") if "CONFIDENTIAL" in json.dumps(call.result) else allow()


plugin = Plugin(
    name="spend-cap",
    version="1.0.0",
    needs=["state"],
    judges=["tool", "resource", "prompt"],
    configure=configure,
    evaluate=evaluate,
    inspect=inspect,
)
