"""What docs/cedar.md promises for a call, worked out with cedarpy on the whole set of entities."""

from dataclasses import dataclass
from typing import Any

import cedarpy
from cedar_inputs import entities, entity, uid
from support import Case

ACTIONS = {"tool": "call_tool", "resource": "read_resource", "prompt": "get_prompt"}


@dataclass(frozen=True)
class Expected:
    # One of `allow`, `hold`, `forbid`, `no permit` and `error`.
    outcome: str
    # The policies that the reason must name. For a denial, that is the first in the file.
    policies: list[str]


class Reference:
    """Judges by the policies of one file, which are given by their `@id`s, in order."""

    def __init__(self, policies: dict[str, str]) -> None:
        self.names = list(policies)
        self.approvals = {name for name, text in policies.items() if "@approval" in text}
        self.everything = cedarpy.PolicySet.from_str("".join(policies.values()))
        self.permits = cedarpy.PolicySet.from_str(
            "".join(text for text in policies.values() if "\npermit" in text)
        )

    def expected(self, case: Case) -> Expected:
        question, known = request(case), merged_entities(case)
        answer = cedarpy.is_authorized(question, self.everything, known)
        assert answer.decision != cedarpy.Decision.NoDecision, answer.diagnostics.errors
        matched = [
            name for index, name in enumerate(self.names) if f"policy{index}" in answer.diagnostics.reasons
        ]
        forbids = [name for name in matched if name not in self.approvals]
        if forbids and not answer.allowed:
            return Expected("forbid", forbids[:1])
        if answer.diagnostics.errors:
            errors = " ".join(answer.diagnostics.errors)
            failed = [name for index, name in enumerate(self.names) if f"`policy{index}`" in errors]
            return Expected("error", failed[:1])
        if answer.allowed:
            return Expected("allow", [])
        if cedarpy.is_authorized(question, self.permits, known).allowed:
            return Expected("hold", matched)
        return Expected("no permit", [])


def request(case: Case) -> dict[str, Any]:
    context = {"arguments": case.arguments, "claims": case.claims, "category": case.extra.get("category")}
    return {
        "principal": uid("Caller", case.caller),
        "action": uid("Action", ACTIONS[case.kind]),
        "resource": uid(case.kind.title(), case.tool),
        "context": converted(context),
    }


def converted(value: Any, key: str = "") -> Any:
    """The policies compare `price` only with decimals, so it is one even when it is whole."""
    match value:
        case dict():
            return {key: converted(member, key) for key, member in value.items() if member is not None}
        case list():
            return [converted(element) for element in value if element is not None]
        case int() | float() if key == "price" or value != int(value):
            return {"__extn": {"fn": "decimal", "arg": f"{value:.4f}"}}
        case float():
            return int(value)
        case _:
            return value


def merged_entities(case: Case) -> list[dict[str, Any]]:
    server = case.extra.get("server") or case.tool.split("__")[0]
    known = entities()
    for name, parents in [
        (uid("Caller", case.caller), [uid("Group", group) for group in case.groups]),
        (uid(case.kind.title(), case.tool), [uid("Server", server)]),
    ]:
        if existing := next((other for other in known if other["uid"] == name), None):
            existing["parents"] += parents
        else:
            known.append(entity(name, {}, *parents))
    return known
