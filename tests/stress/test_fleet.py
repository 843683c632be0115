"""200 callers of both eras on four shared stdio servers and six HTTP ones, also of both eras.

Run it with `pytest -s` to see the memory figures.
"""

import json
import os
import random
import resource
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from caller import Caller
from recorder import TOOLS
from services import Harness, Service, new_harness, state_flags

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

SERVER = [sys.executable, "-S", "-B", str(Path(__file__).resolve().with_name("fleet_server.py"))]
CALLERS = 200
ERAS = ("legacy", "modern")
CHILDREN = {f"child{number}": ERAS[number % 2] for number in range(4)}
REMOTES = {f"remote{number}": ERAS[number % 2] for number in range(6)}
ALIASES = [*CHILDREN, *REMOTES]
MB = 1_000_000
MEMORY_LIMIT = 100 * MB
# A debug build's code is several times a release build's, so this stands in for the pages mapped from files.
# A whole idle release build is smaller than this.
CODE_ALLOWANCE = 25 * MB
# How long a replica stays up after the balancer has dropped it, as the manifests have it do.
BEFORE_STOP = 0.3


class Person:
    """A caller with one session. Like the official clients, a legacy one keeps a GET stream open."""

    def __init__(self, number: int) -> None:
        self.name = f"person{number}"
        self.token = f"{self.name}-0123456789abcdef0123456789abcdef"
        self.caller = Caller(0, modern=number % 2 == 1, token=self.token)
        self.stream: HTTPConnection | None = None

    def go_to(self, replica: Service) -> None:
        self.caller.connection.close()
        self.caller.connection = HTTPConnection("127.0.0.1", replica.port, timeout=60)

    def arrive(self, replica: Service) -> None:
        self.go_to(replica)
        if self.caller.modern:
            self.caller.request("server/discover", {})
        else:
            self.caller.shake_hands()
            self.stream = HTTPConnection("127.0.0.1", replica.port, timeout=60)
            self.stream.request("GET", "/mcp", headers=self.caller.headers())
            assert self.stream.getresponse().status == 200
        listed = {tool["name"] for tool in self.caller.request("tools/list", {})["tools"]}
        assert listed == {f"{alias}__{tool}" for alias in ALIASES for tool in TOOLS}

    def call(self, replica: Service, alias: str) -> str:
        """An HTTP server answers with whom it took the caller for, so `ok` proves that too."""
        self.go_to(replica)
        return self.caller.call(f"{alias}__echo", {"marker": self.name})


class Fleet:
    def __init__(self, harness: Harness) -> None:
        self.people = [Person(number) for number in range(CALLERS)]
        servers: dict[str, object] = {
            alias: {"command": SERVER[0], "args": [*SERVER[1:], era], "share": "all"}
            for alias, era in CHILDREN.items()
        }
        for alias, era in REMOTES.items():
            port = harness.start(alias, *SERVER, era, "--port", "PORT").port
            servers[alias] = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-User": "${caller.id}"}}
        callers = {person.name: {"token": person.token} for person in self.people}
        harness.replace("policy.json", json.dumps({"version": "1", "servers": servers, "callers": callers}))
        flags = state_flags(harness.folder / "state", harness.redis())
        self.replicas = [harness.proxy(f"replica-{number}", *flags, drain=30) for number in range(3)]

    def use_every_server(self, replica: Service) -> Counter[str]:
        def visit(person: Person) -> list[str]:
            if person.stream is None:
                person.arrive(replica)
            return [person.call(replica, alias) for alias in ALIASES]

        with ThreadPoolExecutor(16) as pool:
            return Counter(outcome for outcomes in pool.map(visit, self.people) for outcome in outcomes)


@pytest.fixture(scope="module")
def fleet() -> Iterator[Fleet]:
    """Everyone has listed the tools and called every server, all on the first replica."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))
    with new_harness() as harness:
        fleet = Fleet(harness)
        assert fleet.use_every_server(fleet.replicas[0]) == {"ok": CALLERS * len(ALIASES)}
        yield fleet
        harness.keep = False


def memory(replica: Service) -> dict[str, int]:
    lines = (line.split() for line in Path(f"/proc/{replica.pid}/status").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) << 10 for words in lines if words[-1] == "kB"}


def children(replica: Service) -> int:
    lists = Path(f"/proc/{replica.pid}/task").glob("*/children")
    return sum(len(path.read_text().split()) for path in lists)


def test_one_replica_serves_everyone_in_little_memory(fleet: Fleet) -> None:
    used = memory(fleet.replicas[0])
    # File-backed pages only grow, so this is the peak of all the rest: heap, stacks and what is swapped out.
    own = used["VmHWM"] - used["RssFile"] + used["VmSwap"]
    print({name: f"{used[name] / MB:.1f} MB" for name in ("VmHWM", "VmRSS", "RssAnon", "RssFile")})
    assert own + CODE_ALLOWANCE < MEMORY_LIMIT
    # The eras never share a child.
    assert 0 < children(fleet.replicas[0]) <= len(CHILDREN) * len(ERAS)


def test_a_rolling_restart_loses_no_session(fleet: Fleet) -> None:
    sessions = [person.caller.session for person in fleet.people]
    serving, done = list(fleet.replicas), threading.Event()

    def keep_calling(seed: int) -> Counter[str]:
        rng, outcomes = random.Random(seed), Counter[str]()
        while not done.wait(0.01):
            person = rng.choice(fleet.people[seed::5])
            outcomes[person.call(rng.choice(serving[:]), rng.choice(ALIASES))] += 1
        return outcomes

    with ThreadPoolExecutor(5) as pool:
        callers = [pool.submit(keep_calling, seed) for seed in range(5)]
        try:
            for replica in fleet.replicas:
                serving.remove(replica)
                time.sleep(BEFORE_STOP)
                replica.stop(patience=60)
                assert replica.process and replica.process.returncode == os.EX_OK
                replica.start()
                serving.append(replica)
        finally:
            done.set()
    meanwhile = sum((caller.result() for caller in callers), Counter[str]())
    assert set(meanwhile) == {"ok"}, meanwhile

    def call_both_kinds(number: int) -> list[str]:
        aliases = [[*CHILDREN][number // 2 % len(CHILDREN)], [*REMOTES][number // 2 % len(REMOTES)]]
        return [fleet.people[number].call(fleet.replicas[number % 3], alias) for alias in aliases]

    with ThreadPoolExecutor(16) as pool:
        afterwards = Counter(
            outcome for pair in pool.map(call_both_kinds, range(CALLERS)) for outcome in pair
        )
    assert afterwards == {"ok": 2 * CALLERS}
    assert [person.caller.session for person in fleet.people] == sessions
    print(f"{meanwhile.total()} calls during the restarts")
