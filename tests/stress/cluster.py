"""Three replicas behind nginx, one store and one server, and the faults that the test injects."""

import contextlib
import json
import os
import random
import signal
import sqlite3
import time
from collections.abc import Callable

from services import RECORDER, Harness, Service, free_port, plugin, state_flags

# Longer than a replica waits for its store.
FREEZE = 2.3
# Longer than a change takes to apply.
RELOAD = 0.4
DOWN = 0.2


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
        self.write_plugins()
        harness.replace("policy.json", self.policy())
        self.replicas: list[Service] = []
        for number in range(3):
            flags = state_flags(
                self.state, self.redis, f"own-{number}" if sabotage == "prefixes" else "shared"
            )
            flags += ["--upstream", f"http://127.0.0.1:{upstream.port}/mcp", "--session-idle", "30"]
            flags += ["--monitor"] if sabotage == "monitor" else []
            self.replicas.append(harness.proxy(f"replica-{number}", *flags))
        self.nginx = self.start_nginx()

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
        """Versions forbid the same calls by different means, so a mix of two would let one through."""
        tools: dict[str, object] = {
            "echo": {"rate_limit": {"max": 1_000_000 + self.version, "window": 60}},
            "limited": {"rate_limit": {"max": self.limit, "window": "7d", "per": "global"}},
            "capped": {"rules": [{"conditions": [{"path": "args.amount", "op": "lte", "value": 100}]}]},
            "held": {"action": "require_approval"},
            "guarded": {},
            "hidden": {},
        }
        odd = self.version % 2
        if odd:
            tools |= {"forbidden": {"action": "deny"}, "unlisted": {"action": "deny"}}
        policy = {
            "version": "1",
            "default": "allow" if odd else "deny",
            "hide": ["hidden"],
            "tools": tools,
            "plugins": [
                {"name": "guard", "path": "guard.wat", "tools": ["guarded"], "may": ["state"]},
                {"name": "sum", "path": "sum.wat", "tools": ["echo"], "may": ["state"]},
            ],
            "approvals": {"hold": "1s", "timeout": "10s"},
            "audit": {"arguments": "full"},
        }
        return json.dumps(policy)

    def write_plugins(self) -> None:
        self.harness.replace("guard.wat", plugin("deny", self.version))
        self.harness.replace("sum.wat", plugin("allow", self.version))

    def faults(self) -> list[Callable[[], None]]:
        """Each one is over when it returns."""
        reloads = [self.new_policy, self.new_plugins, self.broken_policy, self.broken_plugin]
        return [*reloads, self.kill_replica, self.kill_server, self.freeze_store]

    def new_policy(self) -> None:
        self.version += 1
        self.harness.replace("policy.json", self.policy())
        time.sleep(RELOAD)

    def new_plugins(self) -> None:
        self.version += 2
        self.write_plugins()
        time.sleep(RELOAD)

    def broken_policy(self) -> None:
        """Typos that would allow more, if they loaded."""
        key = self.rng.choice(["hide", "plugins", "action", "conditions"])
        self.offer_broken("policy.json", self.policy().replace(f'"{key}"', f'"{key}x"'))
        self.harness.replace("policy.json", self.policy())

    def broken_plugin(self) -> None:
        self.offer_broken("guard.wat", plugin("allow", self.version)[:-10])
        self.write_plugins()

    def offer_broken(self, name: str, text: str) -> None:
        """Leaves a file broken for a while after a replica has refused it."""
        log = self.replicas[0].log
        start, deadline = log.stat().st_size, time.monotonic() + 10
        self.harness.replace(name, text)
        while b"keeping the last good" not in log.read_bytes()[start:] and time.monotonic() < deadline:
            time.sleep(0.05)
        time.sleep(RELOAD)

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
