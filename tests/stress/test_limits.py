"""Input at each stated limit works. At ten times it, it is refused with its cause, and the proxy goes on."""

import json
import re
from collections.abc import Callable
from itertools import chain, repeat
from pathlib import Path

import pytest
from limits_harness import (
    KIB,
    MEMORY,
    MIB,
    POLICY,
    SERVER,
    call,
    capped,
    initialize,
    outcome,
    padded,
    post,
    proxy,
    request,
    run,
)

Make = Callable[[int], str]
SMALL = ["--max-message-bytes", "200000"]


def nested(levels: int) -> str:
    return "[" * levels + "]" * levels


def deep_call(levels: int) -> str:
    return call(f'{{"a":{nested(levels - 3)}}}')


# The limit, the flags, a message of a given size, and the refusal.
MESSAGES: dict[str, tuple[int, list[str], Make, str]] = {
    "message": (200_000, SMALL, lambda n: padded(call('{"a":"@"}'), n), "-32600 .*200000"),
    "answer": (200_000, SMALL, lambda n: call(f'{{"answer_bytes":{n}}}'), "-32603 .*200000"),
    "depth": (128, [], deep_call, "-32600 .*128"),
    "greatest depth": (512, ["--max-depth", "512"], deep_call, "-32600 .*512"),
    "batch": (1000, [], lambda n: f"[{','.join(request('ping', id=i) for i in range(n))}]", "-32600 .*1000"),
    "id": (KIB, [], lambda n: call(id="i" * (n - 2)), "-32600 .*id.*1024"),
    "method": (KIB, [], lambda n: request("m" * n), "-32600 .*method.*1024"),
    "tool name": (KIB, [], lambda n: call(tool="t" * n), "-32602 .*name.*1024"),
}


@pytest.mark.parametrize("name", MESSAGES)
def test_message(name: str, tmp_path: Path) -> None:
    limit, flags, make, refusal = MESSAGES[name]
    with proxy(tmp_path, flags) as callgate:
        assert outcome(callgate.ask(make(limit))) == "allowed"
        assert re.match(refusal, outcome(callgate.ask(make(10 * limit))))


def test_default_message_size(tmp_path: Path) -> None:
    head, tail = call('{"a":"@"}').encode().split(b"@")

    def message(mib: int) -> chain[bytes]:
        return chain([head, b"x" * (MIB - len(head) - len(tail))], repeat(b"x" * MIB, mib - 1), [tail])

    with proxy(tmp_path, [], memory=400 * MIB) as callgate:
        assert outcome(callgate.ask(message(64))) == "allowed"
        assert re.match("-32600 .*67108864", outcome(callgate.ask(message(640))))


def test_approval_arguments(tmp_path: Path) -> None:
    policy = POLICY + "tools: {read: {action: require_approval}}\napprovals: {hold: 0}\n"
    with proxy(tmp_path, [], policy) as callgate:
        assert outcome(callgate.ask(call(padded('{"a":"@"}', MIB)))).startswith("approval_pending")
        assert re.match("denied .*arguments", outcome(callgate.ask(call(padded('{"a":"@"}', 10 * MIB)))))


def verdict(**members: object) -> str:
    return json.dumps({"decision": "allow", **members}, separators=(",", ":"))


def counter(key: str) -> dict[str, object]:
    return {"key": key, "max": 5, "window": "1m"}


def plugin(output: str, spaces: int = 0, table: int = 1) -> str:
    """A module that writes `output`, and then `spaces`."""
    data = output.replace('"', '\\"')
    return f"""(module
      (import "callgate_v1" "write_output" (func $write (param i32 i32)))
      (memory (export "memory") {(len(output) + spaces) // 65536 + 1})
      (table {table} funcref)
      (data (i32.const 0) "{data}")
      (func (export "evaluate") (param i32)
        (memory.fill (i32.const {len(output)}) (i32.const 32) (i32.const {spaces}))
        (call $write (i32.const 0) (i32.const {len(output) + spaces}))))"""


# The limit, a plugin whose verdict has a given size, and the cause in the log.
VERDICTS: dict[str, tuple[int, Make, str]] = {
    "output": (MIB, lambda n: plugin(verdict(), n - len(verdict())), "output.*(1048576|1 MiB)"),
    "state": (64 * KIB, lambda n: plugin(verdict(state="s" * (n - 2))), "state.*(65536|64 KiB)"),
    "meta": (4 * KIB, lambda n: plugin(verdict(meta={"m": "m" * (n - 8)})), "meta.*4096"),
    "limits": (16, lambda n: plugin(verdict(limits=[counter(f"k{i}") for i in range(n)])), "limits.*16"),
    "limit's key": (128, lambda n: plugin(verdict(limits=[counter("k" * n)])), "key.*128"),
}


@pytest.mark.parametrize("name", VERDICTS)
def test_verdict(name: str, tmp_path: Path) -> None:
    limit, make, cause = VERDICTS[name]
    policy = POLICY + "plugins:\n"
    for tool, size in {"at": limit, "over": 10 * limit}.items():
        (tmp_path / f"{tool}.wat").write_text(make(size))
        entry = {"name": tool, "path": f"{tool}.wat", "tools": [tool], "may": ["state", "limits"]}
        policy += f"  - {json.dumps(entry | {'budget': {'time_ms': 10_000}})}\n"
    with proxy(tmp_path, [], policy) as callgate:
        assert outcome(callgate.ask(call(tool="at"))) == "allowed"
        refusal = outcome(callgate.ask(call(tool="over")))
    assert refusal.startswith("plugin_failed")
    assert re.search(cause, refusal + callgate.log.read_text())


# The limit, a body and headers of a given size, the status, and the cause.
POSTS: dict[str, tuple[int, Callable[[int], tuple[str, dict[str, str]]], int, str]] = {
    "body": (200_000, lambda n: (initialize().ljust(n), {}), 413, "200000"),
    # The request's other lines take the rest.
    "headers": (64 * KIB, lambda n: (initialize(), {"X-Padding": "x" * (n - 256)}), 431, ""),
}


@pytest.mark.parametrize("name", POSTS)
def test_http(name: str, tmp_path: Path) -> None:
    limit, make, refusal, cause = POSTS[name]
    (tmp_path / "policy.yaml").write_text(POLICY)
    with capped(tmp_path, ["-c", "policy.yaml", "--port", "0", *SMALL, *SERVER]) as callgate:
        port = callgate.port()
        status, text = post(port, *make(10 * limit))
        assert status == refusal and cause in text
        status, text = post(port, *make(limit))
        assert (status, outcome(json.loads(text))) == (200, "allowed")


def text_file(name: str, make: Make) -> Callable[[Path, int], object]:
    return lambda folder, size: (folder / name).write_text(make(size))


def commented(name: str, text: str, limit: int) -> Callable[[Path, int], None]:
    """A file that a comment fills to `limit`. Beyond that it is a hole, which costs no disk."""

    def write(folder: Path, size: int) -> None:
        with (folder / name).open("w") as file:
            file.write(padded(text + "#@\n", limit))
            file.truncate(size)

    return write


def module_file(folder: Path, size: int) -> None:
    """A plugin that a custom section of zeros fills to `size`."""
    exports = b"\x07\x15\x02\x06memory\x02\0\x08evaluate\0\0"
    module = b"\0asm\1\0\0\0\1\5\1\x60\1\x7f\0\3\2\1\0\5\3\1\0\1" + exports + b"\x0a\4\1\2\0\x0b"
    rest = size - len(module) - 6
    length = bytes(rest >> 7 * i & 0x7F | (0x80 if i < 4 else 0) for i in range(5))
    with (folder / "plugin").open("wb") as file:
        file.write(module + b"\0" + length)
        file.truncate(size)


def deep_policy(levels: int) -> str:
    return POLICY + f"plugins: [{{name: p, path: plugin, settings: {{a: {nested(levels - 4)}}}}}]\n"


VALIDATE = ["validate", "-c", "policy.yaml"]
TEST = ["test", "-c", "plain.yaml", "cases.yaml"]
CASE = "- {tool: read, expect: allow}\n"

# The limit, what writes a file of a given size, the command that reads it, and the cause.
FILES: dict[str, tuple[int, Callable[[Path, int], object], list[str], str]] = {
    "policy": (8 * MIB, commented("policy.yaml", POLICY, 8 * MIB), VALIDATE, "8 MiB|8388608"),
    "policy's depth": (64, text_file("policy.yaml", deep_policy), VALIDATE, "64 levels|recursion limit"),
    "cases": (8 * MIB, commented("cases.yaml", CASE, 8 * MIB), TEST, "8 MiB|8388608"),
    "module": (64 * MIB, module_file, VALIDATE, "64 MiB|67108864"),
    "table": (100_000, text_file("plugin", lambda n: plugin(verdict(), table=n)), VALIDATE, "table"),
}


@pytest.mark.parametrize("name", FILES)
def test_file(name: str, tmp_path: Path) -> None:
    limit, write, command, cause = FILES[name]
    (tmp_path / "plain.yaml").write_text(POLICY)
    (tmp_path / "policy.yaml").write_text(POLICY + "plugins: [{name: p, path: plugin}]\n")
    (tmp_path / "plugin").write_text(plugin(verdict()))
    memory = max(MEMORY, 5 * limit)
    write(tmp_path, limit)
    status, output = run(tmp_path, command, memory)
    assert status == 0, output[:2000]
    write(tmp_path, 10 * limit)
    status, output = run(tmp_path, command, memory)
    assert status == 1 and re.search(cause, output), output[:2000]
