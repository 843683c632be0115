"""Caps the sum of the `amount` arguments, and withholds confidential results."""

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


def inspect(call: Call, cap: int) -> Verdict:
    return deny("confidential") if "CONFIDENTIAL" in json.dumps(call.result) else allow()


plugin = Plugin(
    name="spend-cap",
    version="1.0.0",
    needs=["state"],
    configure=configure,
    evaluate=evaluate,
    inspect=inspect,
)
