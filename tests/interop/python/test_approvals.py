"""A call that waits for a person, as the client meets it."""

import json

import anyio
import pytest
from harness import CALLGATE, EVERYTHING, MODERN, Harness, answer

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.parametrize("server", [EVERYTHING, MODERN], ids=["legacy", "modern"]),
]


async def run(harness: Harness, *args: str) -> str:
    process = await anyio.run_process([CALLGATE, *args, "--state-dir", str(harness.folder / "state")])
    return process.stdout.decode()


async def test_waits_until_it_is_approved_in_a_terminal(harness: Harness, server: list[str]) -> None:
    shown = []

    async def approve(progress: float, total: float | None, message: str | None) -> None:
        for request in json.loads(await run(harness, "approvals", "list", "--json")):
            shown.append(request["arguments"])
            await run(harness, "approvals", "approve", request["id"])

    async with harness.proxied("approval.yaml", server) as client:
        result = await client.call_tool("echo", {"message": "hello"}, progress_callback=approve)
    assert answer(result) == "Echo: hello"
    assert shown == [{"message": "hello"}]


async def test_is_approved_in_the_clients_own_prompt(harness: Harness, server: list[str]) -> None:
    async with harness.proxied("ask-client.yaml", server) as client:
        assert answer(await client.call_tool("echo", {"message": "hello"})) == "Echo: hello"
    assert '"approved_by":"client"' in await run(harness, "log", "--json")
