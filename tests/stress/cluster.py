"""Three replicas behind nginx, one store and one server, and the faults that the test injects."""

import contextlib
import json
import os
import random
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from caller import Caller
from services import RECORDER, Harness, Service, free_port, plugin, state_flags

# Longer than a replica waits for its store.
FREEZE = 2.3
# Longer than a change takes to apply.
RELOAD = 0.4
DOWN = 0.2
# How long a slow machine may take to apply a change.
PATIENCE = 10
POLICY, LOCK, GUARD = "policy.yaml", "policy.lock", "plugins.d/guard.wat"
# The limit on the tool that acts and then answers with an error.
FAILING_LIMIT = 2
# Three times the denials that get a record each.
FLOOD = 3000
# One session asks for several times as much as a replica may hold.
BUFFERED_BYTES, UNREAD_ANSWERS, ANSWER_BYTES = 32 << 20, 24, 8 << 20


class Cluster:
    def __init__(self, harness: Harness, store: str, limit: int, seed: int, sabotage: str | None) -> None:
        self.harness, self.limit, self.rng, self.version = harness, limit, random.Random(seed), 0
        self.record, self.state = harness.folder / "record.jsonl", harness.folder / "state"
        self.redis = harness.redis() if store == "redis" else None
        self.server = upstream = harness.start("server", *RECORDER, "--port", "PORT", "--record", self.record)
        if sabotage == "twice":
            upstream = harness.start(
                "relay", *RECORDER, "--port", "PORT", "--twice-to", str(self.server.port)
            )
        (harness.folder / GUARD).parent.mkdir()
        self.write_plugins()
        harness.replace(POLICY, self.policy())
        self.pin_then_change(upstream)
        # The answers to the calls that the faults make themselves, by fault.
        self.answers: dict[str, Counter[str]] = {}
        self.probes, self.enforces = 0, sabotage != "monitor"
        # The replicas that did not apply a change in time, by fault.
        self.late: dict[str, list[str]] = {}
        # How many bytes a replica grew by, each time that its answers were left unread.
        self.growth: list[int] = []
        self.replicas: list[Service] = []
        for number in range(3):
            flags = state_flags(
                self.state, self.redis, f"own-{number}" if sabotage == "prefixes" else "shared"
            )
            flags += ["--upstream", f"http://127.0.0.1:{upstream.port}/mcp", "--session-idle", "30"]
            flags += ["--monitor"] if sabotage == "monitor" else []
            flags += ["--max-buffered-bytes", str(BUFFERED_BYTES * (100 if sabotage == "buffers" else 1))]
            self.replicas.append(harness.proxy(f"replica-{number}", *flags, policy=POLICY))
        self.nginx = self.start_nginx()

    def pin_then_change(self, server: Service) -> None:
        """Leaves the tool `changed` forbidden by the lock file alone."""
        command = [self.harness.callgate, "pin", "-c", str(self.harness.folder / POLICY)]
        command += ["--upstream", f"http://127.0.0.1:{server.port}/mcp"]
        command += state_flags(self.state, self.redis, "shared")
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=60)
        server.command += ["--description", "Not what was pinned"]
        crash(server)

    def start_nginx(self) -> Service:
        port, folder = free_port(), self.harness.folder
        servers = " ".join(f"server 127.0.0.1:{replica.port} max_fails=0;" for replica in self.replicas)
        # Only on Redis can a session move between replicas.
        sticky = "" if self.redis else "hash $http_x_client;"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        temporary = " ".join(f"{kind}_temp_path nginx-{kind};" for kind in kinds)
        config = f"""
            daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
            http {{
                access_log off; {temporary}
                upstream replicas {{ {sticky} {servers} }}
                server {{
                    listen 127.0.0.1:{port};
                    location / {{
                        proxy_pass http://replicas; proxy_set_header Host $http_host;
                        proxy_http_version 1.1; proxy_buffering off; proxy_next_upstream off;
                    }}
                }}
            }}"""
        self.harness.replace("nginx.conf", config)
        return self.harness.start(
            "nginx", "nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf", port=port
        )

    def policy(self) -> str:
        """Versions forbid the same calls by different means, so a mix of two would let one through.

        Each key has a line, and `plugins` has the last, so the file is still a policy without it.
        """
        tools: dict[str, object] = {
            "echo": {"rate_limit": {"max": 1_000_000 + self.version, "window": 60}},
            "limited": {"rate_limit": {"max": self.limit, "window": "7d", "per": "global"}},
            "capped": {"rules": [{"conditions": [{"path": "args.amount", "op": "lte", "value": 100}]}]},
            "held": {"action": "require_approval"},
            "guarded": {},
            "hidden": {},
            "changed": {},
            "failing": {"rate_limit": {"max": FAILING_LIMIT, "window": "7d", "per": "global"}},
        }
        odd = self.version % 2
        if odd:
            tools |= {"forbidden": {"action": "deny"}, "unlisted": {"action": "deny"}}
        policy = {
            "version": "1",
            "default": "allow" if odd else "deny",
            "hide": ["hidden", "flood", f"version-{self.version}"],
            "tools": tools,
            "approvals": {"hold": "1s", "timeout": "10s"},
            "audit": {"arguments": "full"},
            "plugins": [
                {"dir": "plugins.d", "tools": ["guarded"], "may": ["state"]},
                {"name": "sum", "path": "sum.wat", "tools": ["echo"], "may": ["state"]},
            ],
        }
        return "".join(f'"{key}": {json.dumps(value)}\n' for key, value in policy.items())

    def write_plugins(self) -> None:
        self.harness.replace(GUARD, plugin("deny", self.version))
        self.harness.replace("sum.wat", plugin("allow", self.version))

    def faults(self) -> list[Callable[[], None]]:
        """Each one is over when it returns."""
        return [
            self.new_policy,
            self.new_plugins,
            self.broken_policy,
            self.broken_plugin,
            self.paused_writer,
            self.brief_prefix,
            self.absent_plugin,
            self.absent_lock,
            self.rapid_saves,
            self.failing_tool,
            self.denial_flood,
            self.unread_answers,
            self.kill_replica,
            self.kill_server,
            self.freeze_store,
        ]

    def new_policy(self) -> None:
        self.version += 1
        self.harness.replace(POLICY, self.policy())
        time.sleep(RELOAD)

    def new_plugins(self) -> None:
        self.version += 2
        self.write_plugins()
        time.sleep(RELOAD)

    def broken_policy(self) -> None:
        """Typos that would allow more, if they loaded."""
        key = self.rng.choice(["hide", "plugins", "action", "conditions"])
        self.offer_broken(POLICY, self.policy().replace(f'"{key}"', f'"{key}x"'))
        self.harness.replace(POLICY, self.policy())

    def broken_plugin(self) -> None:
        self.offer_broken(GUARD, plugin("allow", self.version)[:-10])
        self.write_plugins()

    def offer_broken(self, name: str, text: str) -> None:
        """Leaves a file broken for a while after a replica has refused it."""
        log = self.replicas[0].log
        start, deadline = log.stat().st_size, time.monotonic() + 10
        self.harness.replace(name, text)
        while b"keeping the last good" not in log.read_bytes()[start:] and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(RELOAD)

    def paused_writer(self) -> None:
        """Pauses before `plugins` with the file open. The version is new, so it is no mere prefix."""
        self.version += 1
        start, key, rest = self.policy().partition('"plugins"')
        with (self.harness.folder / POLICY).open("w") as file:
            file.write(start)
            file.flush()
            time.sleep(RELOAD)
            self.probe("paused_writer", "guarded")
            file.write(key + rest)
        self.await_version("paused_writer")

    def brief_prefix(self) -> None:
        with self.restoring("brief_prefix", POLICY, "guarded"):
            self.harness.replace(POLICY, self.policy().partition('"plugins"')[0])

    def absent_plugin(self) -> None:
        with self.restoring("absent_plugin", GUARD, "guarded"):
            (self.harness.folder / GUARD).unlink()

    def absent_lock(self) -> None:
        with self.restoring("absent_lock", LOCK, "changed"):
            (self.harness.folder / LOCK).unlink()

    @contextlib.contextmanager
    def restoring(self, fault: str, name: str, tool: str) -> Iterator[None]:
        """Lets a file be damaged, calls the tool that only this file forbids, and puts the file back."""
        # The damage must be the only change that the replicas have yet to apply.
        self.version += 1
        self.harness.replace(POLICY, self.policy())
        self.await_version(fault)
        text = (self.harness.folder / name).read_text()
        yield
        time.sleep(RELOAD)
        self.probe(fault, tool)
        self.harness.replace(name, text)
        time.sleep(RELOAD)

    def rapid_saves(self) -> None:
        """Saves a new version every 50 ms, until it is in force."""
        self.version += 1
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(self.await_version, "rapid_saves")
            while not waiting.done():
                (self.harness.folder / POLICY).write_text(self.policy())
                time.sleep(0.05)
            waiting.result()

    def failing_tool(self) -> None:
        self.probe("failing_tool", "failing", times=FAILING_LIMIT)

    def denial_flood(self) -> None:
        self.probe("denial_flood", "flood", times=FLOOD, replicas=[self.rng.choice(self.replicas)])

    def unread_answers(self) -> None:
        """One session asks for large answers and reads none. Other callers must still be served."""
        replica = self.rng.choice(self.replicas)
        owner = Caller(replica.port, modern=False)
        self.probes += 1
        owner.call("echo", {"marker": f"unread_answers-{self.probes}"})
        before = replica.resident_bytes()
        callers = [Caller(replica.port, modern=False) for _ in range(UNREAD_ANSWERS)]
        for caller in callers:
            self.probes += 1
            caller.session, caller.ids = owner.session, owner.ids
            arguments = {"marker": f"unread_answers-{self.probes}", "padding": ANSWER_BYTES}
            caller.send("tools/call", {"name": "echo", "arguments": arguments})
        time.sleep(FREEZE)
        self.probe("unread_answers", "echo", replicas=[replica])
        self.growth.append(replica.resident_bytes() - before)
        for caller in callers:
            caller.abandon()
        owner.delete()

    def probe(self, fault: str, tool: str, times: int = 1, replicas: list[Service] | None = None) -> None:
        """Calls a tool on each replica. The server's record names the fault of any call that gets through."""
        answers = self.answers.setdefault(fault, Counter())
        for replica in replicas or self.replicas:
            caller = Caller(replica.port, modern=True)
            for _ in range(times):
                self.probes += 1
                answers[caller.call(tool, {"marker": f"{fault}-{self.probes}", "fault": fault})] += 1
            caller.abandon()

    def await_version(self, fault: str) -> None:
        """Waits until each replica hides the tool that is named after this version."""
        deadline = time.monotonic() + PATIENCE
        for replica in self.replicas if self.enforces else []:
            caller = Caller(replica.port, modern=True)
            while caller.call(f"version-{self.version}", {"marker": "version"}) != "hidden":
                if time.monotonic() > deadline:
                    self.late.setdefault(fault, []).append(replica.log.stem)
                    break
                time.sleep(0.1)
            caller.abandon()

    def empty_redis(self) -> None:
        """Redis saves nothing, so it comes back empty. Every limit then starts again."""
        if self.redis:
            crash(self.redis)

    def kill_replica(self) -> None:
        crash(self.rng.choice(self.replicas))

    def kill_server(self) -> None:
        crash(self.server)

    def freeze_store(self) -> None:
        if self.redis is None:
            with contextlib.closing(sqlite3.connect(self.state / "state.db", timeout=30)) as database:
                database.execute("BEGIN IMMEDIATE")
                time.sleep(FREEZE)
            return
        os.kill(self.redis.pid, signal.SIGSTOP)
        try:
            time.sleep(FREEZE)
        finally:
            os.kill(self.redis.pid, signal.SIGCONT)


def crash(service: Service) -> None:
    # Asking for its id fails if it had already died by itself.
    os.kill(service.pid, signal.SIGKILL)
    service.kill()
    time.sleep(DOWN)
    service.start()
