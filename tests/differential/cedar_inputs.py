"""Seeded Cedar policies, entities and calls."""

from random import Random
from typing import Any

from support import Case

SERVERS = ["shop", "files"]
CALLERS = ["ana", "bo", "cy", "stranger", 'quote"\\']
GROUPS = ["finance", "support", "staff", "interns", "undeclared"]
TOOLS = ["shop__refund", "shop__list", "files__read", "files__write"]

PRINCIPALS = [
    'principal == Caller::"ana"',
    'principal == Caller::"quote\\"\\\\"',
    'principal in Group::"finance"',
    'principal in Group::"staff"',
    'principal in Group::"undeclared"',
    'principal is Caller in Org::"acme"',
]
ACTIONS = [
    'action == Action::"call_tool"',
    'action in [Action::"call_tool", Action::"get_prompt"]',
    'action in Action::"reading"',
]
RESOURCES = [
    'resource == Tool::"shop__refund"',
    'resource in Server::"shop"',
    'resource in Zone::"internal"',
    'resource is Tool in Server::"files"',
    "resource is Prompt",
    'resource == Resource::"file:///notes.txt"',
]
# `A` stands for the arguments. Some conditions lack a `has`, so that they fail on some calls.
CONDITIONS = [
    "A has amount && A.amount > 100",
    "A.amount <= 500",
    "A has amount && A.amount * 3 - 1 < 400",
    "A has amount && A.amount == 100",
    "A has amount && principal has limit && A.amount <= principal.limit",
    'A has price && A.price.lessThan(decimal("20.0"))',
    'A has price && [decimal("20.0"), decimal("0.5")].contains(A.price)',
    'A has path && A.path like "/srv/*.txt"',
    'A has path && A["path"] == "/srv/*"',
    'A has labels && A.labels.contains("red")',
    'A has labels && A.labels.containsAny(["green", 7])',
    'A has labels && ["red", "green"].containsAll(A.labels)',
    "A has labels && A.labels.isEmpty()",
    "A has options.force && A.options.force",
    "A has options && A.options == {force: false}",
    'A has host && ip(A.host).isInRange(ip("10.0.0.0/8"))',
    'A has due && datetime(A.due) < datetime("2026-06-01").offset(duration("2d"))',
    'context.claims has team && context.claims.team == "pay"',
    "context.claims has level && context.claims.level >= 2",
    'context has category && context.category == "read"',
    'principal in [Group::"support", Group::"interns"]',
    "principal has manager.manager.limit && principal.manager.manager.limit > 600",
    'principal has manager && principal.manager in Group::"staff"',
    "resource has owner && resource.owner == principal",
    'resource has owner && resource.owner in Group::"finance"',
    "resource has owner && (if A has amount then resource.owner else principal) has limit",
    "A has path && resource.hasTag(A.path) && resource.getTag(A.path).limit > 200",
    'Org::"acme".settings.auditor.limit > 100 && Org::"acme".banned.contains(principal)',
    'principal in Org::"acme".trusted',
    'Device::"laptop" in Group::"staff"',
    'Caller::"cy" in Group::"support"',
    "principal.limit > 100",
]


def policy(random: Random, name: str, effect: str, approval: bool) -> str:
    def scope(variable: str, choices: list[str]) -> str:
        return random.choice(choices) if random.random() < 0.3 else variable

    head = f"{scope('principal', PRINCIPALS)}, {scope('action', ACTIONS)}, {scope('resource', RESOURCES)}"
    first, second, third = (f"({random.choice(CONDITIONS)})" for _ in range(3))
    clauses = random.choice(
        [
            f"when {{ {first} }}",
            f"when {{ {first} || {second} }}",
            f"when {{ {first} }} unless {{ {second} }}",
            f"when {{ if {first} then !{second} else {third} }}",
        ]
    )
    if effect == "permit" and random.random() < 0.3:
        clauses = ""
    clauses = clauses.replace("A ", "context.arguments ").replace("A.", "context.arguments.")
    clauses = clauses.replace("A[", "context.arguments[")
    return f'@id("{name}") {"@approval" if approval else ""}\n{effect} ({head})\n{clauses};\n'


def call(random: Random) -> Case:
    def some(choices: dict[str, list[Any]]) -> dict[str, Any]:
        return {key: random.choice(values) for key, values in choices.items() if random.random() < 0.85}

    arguments = some(
        {
            "amount": [0, -5, 99, 100, 100.0, 101, 300, 500, 501, 9000, 2**63 - 1, 100.5, "100", None],
            "price": [0.5, 19.9999, 20, 20.0, 20.0001, -0.25, 7, None],
            "path": ["/srv/a.txt", "/srv/*", "/srv/é\n.txt", "/etc/passwd", ""],
            "labels": [[], [None], ["red"], ["red", "red", None], ["green", "red"], [7.0, [1.5]]],
            "options": [
                {},
                {"force": True},
                {"force": False},
                {"force": False, "dry": None},
                {"force": None},
            ],
            "host": ["10.1.2.3", "10.0.0.0/7", "127.0.0.1", "::1", "10.255.255.255", "nowhere"],
            "due": ["2026-06-02", "2026-06-03", "2026-06-03T01:00:00+0200", "2025-01-01T00:00:00Z"],
        }
    )
    caller, groups = random.choice(CALLERS), random.sample(GROUPS, random.randrange(3))
    claims = some({"team": ["pay", "web", None], "level": [1, 2, 3]})
    match random.choice(["tool"] * 4 + ["prompt", "resource"]):
        case "tool":
            category = {"category": random.choice(["read", "write", "financial"])}
            return Case(random.choice(TOOLS), arguments, caller, groups, claims, "tool", category)
        case "prompt":
            return Case("shop__greet", arguments, caller, groups, claims, "prompt")
        case _:
            uri = random.choice(["file:///notes.txt", "db://orders"])
            return Case(uri, {}, caller, groups, claims, "resource", {"server": random.choice(SERVERS)})


def entities() -> list[dict[str, Any]]:
    """Covers parents of groups and servers, attributes that name entities, tags, and children of a caller."""
    ana, bo, cy = (reference("Caller", name) for name in ["ana", "bo", "cy"])
    org = {"settings": {"auditor": cy}, "banned": [bo], "trusted": [reference("Group", "support"), ana]}
    return [
        entity(uid("Org", "acme"), org),
        entity(uid("Group", "staff"), {}, uid("Org", "acme")),
        entity(uid("Group", "finance"), {}, uid("Group", "staff")),
        entity(uid("Group", "support"), {}, uid("Group", "staff")),
        entity(uid("Caller", "ana"), {"limit": 100, "manager": bo}),
        entity(uid("Caller", "bo"), {"limit": 500, "manager": cy}, uid("Group", "finance")),
        entity(uid("Caller", "cy"), {"limit": 9000}),
        entity(uid("Device", "laptop"), {}, uid("Caller", "ana")),
        entity(uid("Server", "files"), {}, uid("Zone", "internal")),
        entity(uid("Tool", "shop__refund"), {"owner": ana}, uid("Zone", "internal")),
        entity(uid("Tool", "files__write"), {"owner": bo}) | {"tags": {"/srv/a.txt": cy, "": ana}},
        entity(uid("Action", "read_resource"), {}, uid("Action", "reading")),
        entity(uid("Action", "get_prompt"), {}, uid("Action", "reading")),
    ]


def entity(name: dict[str, str], attributes: dict[str, Any], *parents: dict[str, str]) -> dict[str, Any]:
    return {"uid": name, "attrs": attributes, "parents": list(parents)}


def reference(kind: str, name: str) -> dict[str, Any]:
    return {"__entity": uid(kind, name)}


def uid(kind: str, name: str) -> dict[str, str]:
    return {"type": kind, "id": name}
