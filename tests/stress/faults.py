"""Loads three replicas while it injects faults, then judges by the server's own record of what ran.

It tests the binary that $CALLGATE names. The seed fixes the faults and each client's calls, not their timing.
"""

import argparse
import json
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from caller import Caller
from cluster import BUFFERED_BYTES, FAILING_LIMIT, FLOOD, Cluster
from load import Load
from services import new_harness

Records = list[dict[str, Any]]
# What is wrong, under the name of each check.
Findings = dict[str, list[str]]

FORBIDDEN = {"forbidden", "guarded", "hidden", "unlisted", "changed"}
# The faults that leave a file incomplete for a moment, and call a tool that the whole file forbids.
INCOMPLETE_FILES = ("paused_writer", "brief_prefix", "absent_plugin", "absent_lock")
# About half of what the clients ask for, so that the limit fills amid the faults.
LIMIT_PER_SECOND = 8
# How long a slow machine may take, after the last fault, to get enough through.
TIMEOUT = 30


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=60, help="every kind of fault needs about 25")
    parser.add_argument("--fault", action="append", metavar="NAME", help="only this kind; repeat it for more")
    parser.add_argument("--store", choices=["redis", "sqlite"], default="redis")
    parser.add_argument(
        "--sabotage",
        choices=["prefixes", "monitor", "twice", "audit", "buffers"],
        help="to show that the test can fail",
    )
    options = parser.parse_args()
    with new_harness() as harness:
        limit = max(10, int(options.seconds * LIMIT_PER_SECOND))
        cluster = Cluster(harness, options.store, limit, options.seed, options.sabotage)
        known = {fault.__name__: fault for fault in cluster.faults()}
        if unknown := set(options.fault or []) - set(known):
            harness.keep = False
            parser.error(f"no fault is called {unknown.pop()}; there are: {', '.join(known)}")
        faults = [known[name] for name in options.fault or known]
        is_full = not options.fault and not options.sabotage
        load = Load(cluster, options.seed)
        with load:
            whole_round = bool(options.fault) or is_full
            injected = inject_faults(faults, options.seconds, options.seed, whole_round)
            wait_for_enough_calls(cluster, load)
            # Limits start again with an empty store, so it comes last, and the calls before it count apart.
            before_loss = read([cluster.record])
            loses_store = is_full and cluster.redis is not None
            unreported = lose_store(cluster) if loses_store else []
        stuck = [replica.log.stem for replica in cluster.replicas if not recovers(replica.port)]
        for replica in cluster.replicas:
            replica.stop()
        if options.sabotage == "audit":
            max(cluster.state.glob("audit/*.jsonl"), key=lambda file: file.stat().st_size).unlink()

        ran, audit = read([cluster.record]), read_audit(cluster)
        findings = violations(ran, limit * (1 + loses_store), load.approved)
        findings["over the limit"] += markers(before_loss, "limited")[limit:]
        findings |= fault_findings(cluster, ran, audit) | {
            "unaudited": unaudited(ran, audit),
            "wrong answers": ["a client got another's result"] if load.seen()["wrong_answer"] else [],
            "not recovered": stuck,
            "too little": too_little(before_loss, limit, load.seen()),
        }
        if loses_store:
            findings["lost store"] = unreported
        if not options.fault:
            findings["missing faults"] = missing_faults(cluster, injected, audit, load.seen())
        print(f"seed {options.seed}, {options.store}, a limit of {limit}")
        print(f"faults: {dict(injected)}\nclients: {dict(load.seen())}")
        print(f"probes: { {fault: dict(answers) for fault, answers in cluster.answers.items()} }")
        print(f"server: {dict(Counter(call['tool'] for call in ran))}")
        for check, found in findings.items():
            print(f"FAILED {check}: {len(found)}, such as {found[:5]}" if found else f"passed {check}")
        failed = any(findings.values())
        harness.keep = failed and not options.sabotage
    return int(failed)


def inject_faults(
    faults: list[Callable[[], None]], seconds: float, seed: int, whole_round: bool
) -> Counter[str]:
    """Rounds of every fault in a shuffled order. With `whole_round`, the first ends however long it takes."""
    rng, injected, deadline = random.Random(seed), Counter[str](), time.monotonic() + seconds
    while True:
        for fault in rng.sample(faults, len(faults)):
            time.sleep(rng.uniform(0.1, 0.4))
            if time.monotonic() > deadline and (injected[fault.__name__] or not whole_round):
                return injected
            fault()
            injected[fault.__name__] += 1


def wait_for_enough_calls(cluster: Cluster, load: Load) -> None:
    """Lets the clients go on until there is enough to judge."""
    deadline = time.monotonic() + TIMEOUT
    while time.monotonic() < deadline:
        ran = read([cluster.record])
        if any(violations(ran, cluster.limit, load.approved).values()):
            return
        if not too_little(ran, cluster.limit, load.seen()):
            return
        time.sleep(0.2)


def lose_store(cluster: Cluster) -> list[str]:
    """Empties Redis. The audit log must report that, and must not have taken an earlier fault for it."""

    def is_reported() -> bool:
        return any(record["event"] == "store_lost" for record in read_audit(cluster))

    if is_reported():
        return ["reported while the store was whole"]
    cluster.empty_redis()
    deadline = time.monotonic() + TIMEOUT
    while not is_reported():
        if time.monotonic() > deadline:
            return ["never reported"]
        time.sleep(0.5)
    return []


def recovers(port: int) -> bool:
    """Whether a replica serves a call that needs the store and the server."""
    caller = Caller(port, modern=True)
    for attempt in range(25):
        if caller.call("echo", {"marker": f"probe-{port}-{attempt}"}) == "ok":
            return True
        time.sleep(0.2)
    return False


def read(files: Iterable[Path]) -> Records:
    """Leaves out a last line that has no end, as after `kill -9`."""
    return [json.loads(line) for file in files for line in file.read_bytes().split(b"\n")[:-1]]


def read_audit(cluster: Cluster) -> Records:
    return read(cluster.state.glob("audit/*.jsonl"))


def fault_findings(cluster: Cluster, ran: Records, audit: Records) -> Findings:
    """The checks that each belong to one kind of fault."""
    findings = {
        fault.replace("_", " "): [call["marker"] for call in ran if call.get("fault") == fault]
        for fault in INCOMPLETE_FILES
    }
    flooded = cluster.answers.get("denial_flood", Counter()).total()
    recorded = sum(record["event"] == "call" and record["tool"] == "flood" for record in audit)
    return findings | {
        "not applied": [f"{fault} {name}" for fault, names in cluster.late.items() for name in names],
        "refunded": markers(ran, "failing")[FAILING_LIMIT:],
        # A message takes up to twice its size while it is parsed.
        "unbounded": [f"{grown >> 20} MiB" for grown in cluster.growth if grown > 3 * BUFFERED_BYTES],
        "not folded": [f"{recorded} records of {flooded} denials"] if recorded > flooded // 2 else [],
    }


def violations(ran: Records, limit: int, approved: set[str]) -> Findings:
    return {
        "forbidden": [
            f"{call['tool']} {call['marker']}"
            for call in ran
            if call["tool"] in FORBIDDEN or (call["tool"] == "capped" and call["amount"] > 100)
        ],
        "over the limit": markers(ran, "limited")[limit:],
        "run twice": [marker for marker, n in Counter(call["marker"] for call in ran).items() if n > 1],
        "unapproved": [marker for marker in markers(ran, "held") if marker not in approved],
    }


def markers(ran: Records, tool: str) -> list[str]:
    return [call["marker"] for call in ran if call["tool"] == tool]


def unaudited(ran: Records, audit: Records) -> list[str]:
    allowed = {
        (record["tool"], record["arguments"]["marker"])
        for record in audit
        if record["event"] == "call" and record["decision"] == "allow"
    }
    return [call["marker"] for call in ran if (call["tool"], call["marker"]) not in allowed]


def too_little(ran: Records, limit: int, seen: Counter[str]) -> list[str]:
    """A proxy that denies everything breaks no rule, and must not pass."""
    wanted = {"legacy ok": limit // 2, "modern ok": limit // 2, "held ok": 1 + limit // 100}
    wanted |= dict.fromkeys(["rate_limited", "denied", "hidden", "approval_refused"], 1)
    short = [f"{word}: {seen[word]} of {least}" for word, least in wanted.items() if seen[word] < least]
    # A call that a fault cuts off may be charged without having run.
    if (filled := len(markers(ran, "limited"))) < 0.7 * limit:
        short.append(f"the limit: {filled} of {limit}")
    return short


def missing_faults(cluster: Cluster, injected: Counter[str], audit: Records, seen: Counter[str]) -> list[str]:
    """Each fault must have been injected, and must have had a visible effect."""
    reloads = [record for record in audit if record["event"] == "reload"]
    errors = [record["error"] for record in reloads if not record["ok"]]
    answers = defaultdict(Counter[str], cluster.answers)
    happened = {fault.__name__: injected[fault.__name__] > 0 for fault in cluster.faults()} | {
        "calls under several versions": len({record.get("policy") for record in audit} - {None}) > 1,
        "a refused plugin": any("the plugin guard" in error for error in errors),
        "a refused policy": any("unknown key" in error for error in errors),
        "a restarted replica": len({record["writer"] for record in audit if record["event"] == "call"}) > 3,
        "a call that lost its server": any(record.get("outcome") in ("lost", "not_sent") for record in audit),
        "a call that found the store frozen": seen["state_unavailable"] > 0,
        "a call that the absent plugin denied": answers["absent_plugin"]["denied"] > 0,
        "a call that the absent lock file denied": answers["absent_lock"]["tool_changed"] > 0,
        "a tool that failed after it had acted": answers["failing_tool"]["error"] > 0,
        "a call that was served beside unread answers": answers["unread_answers"]["ok"] > 0,
        "a flood that was denied": answers["denial_flood"]["hidden"] >= FLOOD,
    }
    return [name for name, did in happened.items() if not did]


if __name__ == "__main__":
    sys.exit(main())
