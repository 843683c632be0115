"""A light, long load with sessions coming and going. Fails unless what the proxy holds levels off.

It tests the binary that $CALLGATE names, and reads /proc, so it needs Linux.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from caller import Caller
from services import RECORDER, Harness, Service, new_harness, plugin, state_flags

CLIENTS = 4
PAUSE = 0.36
SAMPLES = 360
RELOAD_EVERY = 10
# The last third's mean may exceed the middle third's by this share, plus the measure's slack.
GROWTH = 0.05
SLACK = {
    "memory KiB": 1024,
    "descriptors": 6,
    "threads": 2,
    "children": 2,
    "store KiB": 32,
    "keys": 20,
    "wal KiB": 1024,
    "audit KiB": 64,
}
EXPECTED = {"ok", "cut", "denied", "rate_limited", "approval_pending"}
# The audit stream is capped by length, which a light load does not reach. So it is shown, not judged.
REDIS_SIZES = """
local keys, bytes, stream = redis.call('KEYS', '*'), 0, 0
for _, key in ipairs(keys) do
  local size = redis.call('MEMORY', 'USAGE', key) or 0
  if redis.call('TYPE', key).ok == 'stream' then stream = stream + size else bytes = bytes + size end
end
return {#keys, bytes, stream}
"""


@dataclass
class Subject:
    store: str
    proxy: Service
    state: Path
    redis: Service | None
    samples: list[dict[str, float]] = field(default_factory=list)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="under 10, it may still be warming up")
    parser.add_argument("--store", choices=["sqlite", "redis"], help="only this one, instead of both")
    options = parser.parse_args()
    with new_harness() as harness:
        server = harness.start("server", *RECORDER, "--port", "PORT")
        publish(harness, server, 0)
        subjects = [start(harness, store) for store in ("sqlite", "redis") if options.store in (None, store)]
        stop = threading.Event()
        with ThreadPoolExecutor(CLIENTS * len(subjects)) as pool:
            loads = [
                [pool.submit(run_sessions, each.proxy, n, stop) for n in range(CLIENTS)] for each in subjects
            ]
            try:
                watch(harness, server, subjects, options.minutes * 60)
            finally:
                stop.set()
        tallies = [sum((client.result() for client in load), Counter[str]()) for load in loads]
        passed = [report(subject, tally) for subject, tally in zip(subjects, tallies, strict=True)]
        harness.keep = not all(passed)
    print("\npassed" if all(passed) else "\nFAILED")
    return 0 if all(passed) else 1


def start(harness: Harness, store: str) -> Subject:
    redis = harness.redis() if store == "redis" else None
    state = harness.folder / store
    proxy = harness.proxy(f"proxy-{store}", "--session-idle", "8", *state_flags(state, redis))
    return Subject(store, proxy, state, redis)


def publish(harness: Harness, server: Service, version: int) -> None:
    """Writes a policy, and a plugin that no earlier version had."""
    policy = {
        "version": "1",
        "servers": {
            "child": {"command": RECORDER[0], "args": RECORDER[1:]},
            "web": {"url": f"http://127.0.0.1:{server.port}/mcp"},
        },
        "tools": {
            "*__echo": {"rate_limit": {"max": 1000 + version, "window": 20}},
            "*__limited": {"rate_limit": {"max": 10, "window": 10, "per": "global"}},
            "*__capped": {"rate_limit": {"max": 1, "window": 10, "per": ["args.marker"]}},
            "*__held": {"action": "require_approval"},
            "*__forbidden": {"action": "deny"},
        },
        "plugins": [{"name": "sum", "path": "sum.wat", "may": ["state"], "state": {"ttl": "20s"}}],
        "approvals": {"hold": 0, "timeout": "5s"},
        "audit": {"keep": "60s"},
    }
    harness.replace("sum.wat", plugin("allow", version))
    harness.replace("policy.json", "{" if version % 5 == 4 else json.dumps(policy))


def run_sessions(proxy: Service, seed: int, stop: threading.Event) -> Counter[str]:
    """One session after another, each deleted, abandoned or cut in the middle of a call."""
    rng, tally = random.Random(seed), Counter[str]()
    while not stop.is_set():
        caller = Caller(proxy.port, rng.random() < 0.2, rng.choice(["/mcp/child", "/mcp/web", "/mcp/web"]))
        for _ in range(rng.randint(2, 12)):
            [tool] = rng.choices(["echo", "limited", "capped", "held", "forbidden"], [10, 4, 2, 1, 1])
            tally[caller.call(tool, {"marker": f"{seed}-{tally.total()}"})] += 1
            if stop.wait(PAUSE):
                break
        ending = rng.choice(["delete", "abandon", "cut"])
        if ending == "cut":
            tally[caller.call("echo", {"marker": "cut", "sleep": 0.5}, cut=True)] += 1
        if ending == "delete":
            caller.delete()
        caller.abandon()
    return tally


def watch(harness: Harness, server: Service, subjects: list[Subject], seconds: float) -> None:
    started, version = time.monotonic(), 0
    while (elapsed := time.monotonic() - started) < seconds:
        time.sleep(max(1, seconds / SAMPLES))
        if elapsed // RELOAD_EVERY > version:
            version += 1
            publish(harness, server, version)
        for subject in subjects:
            subject.samples.append(sample(subject))
            if len(subject.samples) % 12 == 0:
                values = ", ".join(f"{name} {value:.0f}" for name, value in subject.samples[-1].items())
                print(f"{elapsed:5.0f} s {subject.store}: {values}", flush=True)


def sample(subject: Subject) -> dict[str, float]:
    process = Path(f"/proc/{subject.proxy.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    values = {
        "memory KiB": float(status["VmRSS"].split()[0]),
        "descriptors": len(os.listdir(process / "fd")),
        "threads": int(status["Threads"]),
        "children": children(subject.proxy.pid),
        "audit KiB": kibibytes(subject.state.glob("audit/*")),
    }
    if subject.redis is None:
        database, wal = subject.state / "state.db", subject.state / "state.db-wal"
        return values | {"store KiB": kibibytes([database]), "wal KiB": kibibytes([wal])}
    command = ["redis-cli", "-h", "127.0.0.1", "-p", str(subject.redis.port), "EVAL", REDIS_SIZES, "0"]
    keys, size, stream = map(int, subprocess.check_output(command, timeout=30).split())
    return values | {"store KiB": size / 1024, "keys": keys, "stream KiB": stream / 1024}


def children(pid: int) -> int:
    """Zombies count too."""
    count = 0
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            count += int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid
    return count


def kibibytes(files: Iterable[Path]) -> float:
    total = 0
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            total += file.stat().st_size
    return total / 1024


def report(subject: Subject, tally: Counter[str]) -> bool:
    print(f"\n{subject.store}: {tally.total()} calls, {dict(tally.most_common())}")
    # A proxy that answers nothing would level off too.
    passed = set(tally) >= EXPECTED and sum(tally[word] for word in EXPECTED) >= 0.99 * tally.total()
    if not passed:
        print(f"Wanted each of {sorted(EXPECTED)}, and at most 1% of anything else.")
    print(f"{'mean of each third':18} {'first':>9} {'middle':>9} {'last':>9} {'peak':>9}")
    for name in subject.samples[0]:
        values = [each[name] for each in subject.samples]
        third = len(values) // 3
        first, middle, last = map(statistics.fmean, (values[:third], values[third:-third], values[-third:]))
        verdict = "not judged"
        if name in SLACK:
            verdict = "level" if last <= middle * (1 + GROWTH) + SLACK[name] else "GROWING"
        passed &= verdict != "GROWING"
        print(f"{name:18} {first:9.1f} {middle:9.1f} {last:9.1f} {max(values):9.0f}  {verdict}")
    return passed


if __name__ == "__main__":
    sys.exit(main())
