"""One table of cases for the `spend-cap` example in every language. `tests/run languages` builds them."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

CALLGATE = os.environ["CALLGATE"]
MODULES = Path(os.environ["CALLGATE_MODULES"])
SERVER = [sys.executable, str(Path(__file__).with_name("echo.py"))]
TIMEOUT_S = 300

ALLOWED = None
OVER = ("denied", "over the cap of 100 for pay")
NOT_WHOLE = ("denied", "amount must be a whole number")
ODD_TOOL = 'pay "Zoë" \\ 円 💶'


def pay(amount, outcome, **more):
    return "pay", {"amount": amount, **more}, outcome


# Each case is one session under a cap of 100: its calls in order, as (tool, arguments, outcome).
CASES = {
    "no amount": [("pay", {}, ALLOWED), pay(100, ALLOWED)],
    "the cap itself": [pay(101, OVER), pay(100, ALLOWED), pay(0, ALLOWED), pay(1, OVER)],
    "spending adds up": [pay(60, ALLOWED), pay(41, OVER), pay(40, ALLOWED), pay(1, OVER)],
    "a verdict without state keeps it": [pay(100, ALLOWED), ("pay", {}, ALLOWED), pay(1, OVER)],
    "amounts that are not whole": [pay(amount, NOT_WHOLE) for amount in (-1, 1.5, "5", True, [1], {})],
    "an amount beyond 32 bits": [pay(2**32 + 1, OVER)],
    "a nested amount is not the amount": [
        ("pay", {"order": {"amount": 500}, "note": '"amount": 500'}, ALLOWED),
        ("pay", {"order": [{"amount": 1}, "}]"], "amount": 500}, OVER),
    ],
    "quotes and non-ASCII": [
        (ODD_TOOL, {"amount": 101}, ("denied", f"over the cap of 100 for {ODD_TOOL}")),
        pay(1, ALLOWED, note=ODD_TOOL + "\n\0"),
    ],
    "a large call": [pay(100, ALLOWED, note="x" * 100_000), pay(1, OVER)],
    "inspect withholds a result": [
        pay(100, ("result_blocked", "confidential"), note="a CONFIDENTIAL sum"),
        pay(0, ALLOWED, note="a public sum"),
        pay(1, OVER),
    ],
    "a panic fails one call only": [
        pay(60, ALLOWED),
        ("crash", {}, ("plugin_failed", "spend-cap")),
        pay(41, OVER),
        pay(40, ALLOWED),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_case(plugin, case):
    with plugin.proxy({"cap": 100}) as client:
        for tool, arguments, outcome in CASES[case]:
            check(client.call(tool, arguments), arguments, outcome)


def test_the_cap_comes_from_the_settings(plugin):
    with plugin.proxy({"cap": 7}) as client:
        check(client.call("pay", {"amount": 8}), {"amount": 8}, ("denied", "over the cap of 7 for pay"))
        check(client.call("pay", {"amount": 7}), {"amount": 7}, ALLOWED)


def test_concurrent_calls_lose_no_update(plugin):
    with plugin.proxy({"cap": 100}) as client:
        for _ in range(120):
            client.ask("tools/call", {"name": "pay", "arguments": {"amount": 1}})
        codes = [code_of(client.result()) for _ in range(120)]
    assert (codes.count(None), codes.count("denied")) == (100, 20)


@pytest.mark.parametrize("settings", [{}, {"cap": "100"}, {"cap": 1.5}], ids=json.dumps)
def test_a_bad_setting_refuses_the_policy(plugin, settings):
    done = plugin.callgate("validate", "-c", plugin.policy(settings, name="budget"))
    assert done.returncode == 1
    # The report quotes the policy, so look for the word outside that.
    assert "cap" in done.stderr.replace('"cap":', "").replace(str(plugin.folder), "")


def test_a_missing_grant_refuses_the_policy(plugin):
    done = plugin.callgate("validate", "-c", plugin.policy({"cap": 100}, may=[]))
    assert done.returncode == 1
    assert "state" in done.stderr


def test_a_panic_reaches_the_author_with_its_message(plugin):
    done = plugin.callgate("plugin", "run", plugin.module, "crash", "--settings", '{"cap": 100}', "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1
    assert "boom" in json.dumps([report["error"], report["logs"]])


def test_it_describes_itself(plugin):
    about = json.loads(plugin.callgate("plugin", "inspect", plugin.module, "--json").stdout)
    assert (about["name"], about["version"], about["needs"]) == ("spend-cap", "1.0.0", ["state"])
    assert {"evaluate", "configure", "inspect"} <= set(about["hooks"])


def check(result, arguments, outcome):
    text = result["content"][0]["text"]
    if outcome is ALLOWED:
        assert code_of(result) is None, text
        assert json.loads(text) == arguments
    else:
        code, reason = outcome
        assert code_of(result) == code, text
        assert reason in text
        assert "CONFIDENTIAL" not in json.dumps(result)


def code_of(result):
    return result.get("_meta", {}).get("callgate/denial", {}).get("code")


@pytest.fixture(scope="session")
def state(tmp_path_factory):
    """Shared, so that each module is compiled once. A plugin's state ends with its session."""
    return tmp_path_factory.mktemp("store")


@pytest.fixture(params=os.environ["LANGUAGES"].split())
def plugin(request, tmp_path_factory, state):
    return Plugin(MODULES / f"{request.param}.wasm", tmp_path_factory.mktemp("policy"), state)


class Plugin:
    def __init__(self, module, folder, state):
        self.module, self.folder, self.state = module, folder, state

    def policy(self, settings, **more):
        entry = {"name": "spend-cap", "path": str(self.module), "settings": settings, "may": ["state"]}
        file = self.folder / "policy.json"
        file.write_text(json.dumps({"version": "1", "plugins": [entry | more]}, indent=2))
        return file

    def callgate(self, *words):
        command = [CALLGATE, *words, "--state-dir", self.state]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=TIMEOUT_S)
        print(done.stdout, done.stderr)
        return done

    @contextmanager
    def proxy(self, settings):
        command = [CALLGATE, "-c", self.policy(settings), "--state-dir", self.state, "--", *SERVER]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        watchdog = threading.Timer(TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            yield Client(process)
        finally:
            process.communicate()
            watchdog.cancel()


class Client:
    def __init__(self, process):
        self.process, self.last_id = process, 0
        about = {"name": "languages", "version": "1"}
        self.ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about})
        self.result()
        self.send(method="notifications/initialized")

    def call(self, tool, arguments):
        self.ask("tools/call", {"name": tool, "arguments": arguments})
        return self.result()

    def ask(self, method, params):
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def result(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if "id" in message:
                assert "result" in message, message
                return message["result"]
        pytest.fail("the proxy ended without an answer")
