"""Caps the sum of `amount`, checks some tools against data and lookups, and withholds some results."""

import json
from dataclasses import dataclass
from typing import Any

from callgate import Call, Plugin, Verdict, allow, deny, path_segment

ABSENT = object()


@dataclass(frozen=True)
class Settings:
    cap: int
    customers: frozenset[str]


def configure(settings: Any) -> Settings:
    cap = settings.get("cap") if isinstance(settings, dict) else None
    if type(cap) is not int:
        raise ValueError("`cap` must be an integer")
    return Settings(cap, frozenset(row["id"] for row in settings.get("customers", ())))


def evaluate(call: Call, settings: Settings) -> Verdict:
    if call.kind != "tool":
        return deny(f"{call.name} is private") if is_private(call) else allow()
    if is_destructive(call):
        return deny(f"{call.name} is destructive")
    if call.tool == "crash":
        raise RuntimeError("boom")
    if reason := objection(call, settings):
        return deny(reason)
    amount = call.argument("amount", ABSENT)
    if amount is ABSENT:
        return allow()
    # Not `isinstance`, for which True is an int.
    if type(amount) is not int or amount < 0:
        return deny("amount must be a whole number")
    spent = (call.state or {}).get("spent", 0) + amount
    if spent > settings.cap:
        return deny(f"over the cap of {settings.cap} for {call.tool}")
    return allow().with_state({"spent": spent})


def objection(call: Call, settings: Settings) -> str | None:
    match call.tool:
        case "refund" if text(call, "customer") not in settings.customers:
            return "unknown customer"
        case "export":
            customer = call.get("billing", f"customers/{path_segment(text(call, 'customer'))}")
            if customer.status != 200:
                return f"billing answered {customer.status}"
            plan = customer.body["plan"]
            check = call.post("billing", "checks", {"plan": plan})
            if not isinstance(check.body, dict) or check.body.get("allowed") is not True:
                return f"the plan {plan} has no exports"
        case "read":
            path = call.real_path(text(call, "path"))
            if path is None:
                return "the path cannot be resolved"
            if path.endswith("/.env"):
                return f"{path} is secret"
        case "trade":
            now = call.local_time(text(call, "zone"))
            if now.weekday > 5 or not 9 <= now.hour < 17:
                return f"closed on day {now.weekday} at {now.hour}:{now.minute:02}"
    return None


def text(call: Call, name: str) -> str:
    value = call.argument(name)
    return value if isinstance(value, str) else ""


def is_private(call: Call) -> bool:
    if call.kind == "resource":
        return call.name.startswith("ledger://private/")
    return call.name == "payroll"


def is_destructive(call: Call) -> bool:
    annotations = (call.definition or {}).get("annotations")
    return isinstance(annotations, dict) and annotations.get("destructiveHint") is True


def inspect(call: Call, settings: Settings) -> Verdict:
    if call.kind != "tool":
        return allow()
    if "CONFIDENTIAL" in json.dumps(call.result):
        return deny("confidential")
    if call.tool == "export":
        embargo = call.get("billing", f"embargoes/{path_segment(text(call, 'customer'))}")
        if embargo.status != 404:
            return deny("embargoed")
    return allow()


plugin = Plugin(
    name="spend-cap",
    version="1.0.0",
    needs=["state", "real_paths"],
    judges=["tool", "resource", "prompt"],
    configure=configure,
    evaluate=evaluate,
    inspect=inspect,
)
