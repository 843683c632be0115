"""The clients and the approver of the fault test. Every call has a marker of its own."""

import itertools
import json
import random
import subprocess
import threading
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor

from caller import Caller
from cluster import Cluster
from services import state_flags

MIX = {"echo": 6, "limited": 6, "capped": 3, "forbidden": 1, "guarded": 1, "hidden": 1, "unlisted": 1}
CLIENTS = 8
APPROVAL_CLIENTS = 3


class Load:
    def __init__(self, cluster: Cluster, seed: int) -> None:
        self.cluster, self.seed = cluster, seed
        self.stopped, self.lock = threading.Event(), threading.Lock()
        self.tally = Counter[str]()
        self.approved: set[str] = set()
        self.pool = ThreadPoolExecutor(CLIENTS + APPROVAL_CLIENTS + 1)
        self.workers: list[Future[None]] = []

    def __enter__(self) -> None:
        self.workers += [self.pool.submit(self.client, n) for n in range(CLIENTS)]
        self.workers += [self.pool.submit(self.approval_client, CLIENTS + n) for n in range(APPROVAL_CLIENTS)]
        self.workers.append(self.pool.submit(self.approver))

    def __exit__(self, *_: object) -> None:
        self.stopped.set()
        self.pool.shutdown()
        for worker in self.workers:
            worker.result()

    def seen(self) -> Counter[str]:
        with self.lock:
            return self.tally.copy()

    def count(self, *words: str) -> None:
        with self.lock:
            self.tally.update(words)

    def caller(self, number: int) -> Caller:
        return Caller(self.cluster.nginx.port, modern=number % 2 == 1, name=f"client-{number}")

    def client(self, number: int) -> None:
        rng, caller = random.Random(f"{self.seed} {number}"), self.caller(number)
        for serial in itertools.count():
            if self.stopped.wait(rng.uniform(0, 0.1)):
                break
            [tool] = rng.choices(list(MIX), list(MIX.values()))
            # Slow calls are the ones that a kill finds in flight.
            sleep, amount = rng.choice([0, 0, 0.1]), rng.choice([100, 101])
            outcome = caller.call(tool, {"marker": f"{number}-{serial}", "amount": amount, "sleep": sleep})
            self.count(f"{'modern' if caller.modern else 'legacy'} ok" if outcome == "ok" else outcome)
            if rng.random() < 0.03:
                caller.delete()
        caller.delete()

    def approval_client(self, number: int) -> None:
        """Makes calls that need an approval, and tries to use an approval a second time."""
        caller = self.caller(number)
        for serial in itertools.count():
            arguments = {"marker": f"{number}-{serial}"}
            for _ in range(3):
                if self.stopped.wait(0.1):
                    caller.delete()
                    return
                outcome = caller.call("held", arguments)
                self.count("held ok" if outcome == "ok" else outcome)
                if outcome == "approval_refused":
                    break

    def approver(self) -> None:
        """Approves two requests in three, and never two for one marker."""
        answers = itertools.cycle(["approve", "deny", "approve"])
        answered: set[str] = set()
        while not self.stopped.wait(0.2):
            for request in json.loads(self.approvals("list", "--json") or "[]"):
                marker = request["arguments"]["marker"]
                answer = "deny" if marker in answered else next(answers)
                answered.add(marker)
                if answer == "approve":
                    # Even a command that fails may have reached the store.
                    self.approved.add(marker)
                self.approvals(answer, request["id"])

    def approvals(self, *words: str) -> bytes:
        flags = state_flags(self.cluster.state, self.cluster.redis, "shared")
        command = [self.cluster.harness.callgate, "approvals", *words, *flags]
        done = subprocess.run(command, capture_output=True, timeout=60)
        return done.stdout if done.returncode == 0 else b""
