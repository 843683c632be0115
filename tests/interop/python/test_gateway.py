"""The official Python client over each pairing of transports, and with several servers behind one URL."""

from contextlib import ExitStack, asynccontextmanager

import httpx2
import pytest
from harness import EVERYTHING, MODERN, TIMEOUT_S, answer, denial, until
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from network import callgate, listening

pytestmark = pytest.mark.anyio

VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28"}
TOKENS = {"SERVER_TOKEN": "token-for-the-remote-server", "CALLER_TOKEN": "token-for-the-gateway"}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Callgate's arguments for reaching the modern server over each transport."""
    logs = tmp_path_factory.mktemp("servers")
    with (
        listening([*MODERN, "http"], logs / "http") as http,
        listening([*MODERN, "sse"], logs / "sse") as sse,
    ):
        yield {"stdio": ["--", *MODERN], "http": ["--upstream", http], "sse": ["--upstream", sse]}


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    with listening([*MODERN, "http"], tmp_path_factory.mktemp("remote") / "log", **TOKENS) as url:
        yield url


@pytest.mark.parametrize(
    ("front", "back"),
    [
        ("stdio", "http"),
        ("http", "stdio"),
        ("http", "http"),
        ("stdio", "sse"),
        ("http", "sse"),
        ("sse", "stdio"),
        ("sse", "http"),
    ],
)
async def test_works_over_each_pairing(harness, servers, front, back):
    listen = [] if front == "stdio" else ["--port", "0"]
    command = callgate(harness.folder, "closed.yaml", *listen, *servers[back])
    with ExitStack() as stack:
        url = stack.enter_context(listening(command, harness.stderr)) if listen else None
        for mode in ["legacy"] if front == "sse" else VERSIONS:
            if front == "stdio":
                connection = harness.direct(command, mode)
            elif front == "http":
                connection = harness.client(streamable_http_client(url), mode)
            else:
                connection = harness.client(sse_client(url.removesuffix("/mcp") + "/sse"), mode)
            async with connection as client:
                assert client.protocol_version == VERSIONS[mode]
                await uses_the_modern_server(harness, client)


@pytest.mark.parametrize("local", [MODERN, EVERYTHING], ids=["modern", "legacy_only"])
async def test_uses_a_stdio_server_and_an_http_server_behind_one_url(harness, remote, local):
    variables = TOKENS | {"LOCAL_PROGRAM": local[0], "LOCAL_SCRIPT": local[1], "REMOTE_URL": remote}
    with listening(
        callgate(harness.folder, "merged.yaml", "--port", "0"), harness.stderr, **variables
    ) as url:
        for mode in VERSIONS:
            async with as_caller(url) as transport, harness.client(transport, mode) as client:
                assert client.protocol_version == VERSIONS[mode]
                assert "local__echo" in await tool_names(client)
                echo = await client.call_tool("local__echo", {"message": "no rule about length"})
                assert answer(echo) == "Echo: no rule about length"
                if local is MODERN:
                    interview = await client.call_tool("local__interview", {})
                    assert answer(interview) == f"Re: Greet Ada in {harness.root}"
                    assert denial(await client.call_tool("local__count", {"steps": 1})) == "unlisted"
                await uses_the_modern_server(harness, client, "remote__")

        # Alone, a server has its own names, under the same policy.
        async with as_caller(f"{url}/remote") as transport, harness.client(transport) as client:
            assert client.protocol_version == VERSIONS["auto"]
            await uses_the_modern_server(harness, client)

        async with httpx2.AsyncClient() as anonymous:
            refusal = await anonymous.post(url, json={"jsonrpc": "2.0", "id": 1, "method": "ping"})
        assert refusal.status_code == 401


@asynccontextmanager
async def as_caller(url):
    headers = {"Authorization": f"Bearer {TOKENS['CALLER_TOKEN']}"}
    async with httpx2.AsyncClient(headers=headers, timeout=TIMEOUT_S) as http:
        yield streamable_http_client(url, http_client=http)


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def uses_the_modern_server(harness, client, prefix=""):
    received = []

    async def on_progress(progress, total, message):
        received.append(progress)

    assert answer(await client.call_tool(f"{prefix}echo", {"message": "é 🚪"})) == "Echo: é 🚪"
    answer(await client.call_tool(f"{prefix}count", {"steps": 3}, progress_callback=on_progress))
    await until(lambda: 3 in received)
    assert received == [1, 2, 3]
    # Elicitation, roots and sampling: as the server's requests, or as `input_required` results.
    assert answer(await client.call_tool(f"{prefix}interview", {})) == f"Re: Greet Ada in {harness.root}"

    names = await tool_names(client)
    assert f"{prefix}echo" in names and f"{prefix}shutdown" not in names
    assert denial(await client.call_tool(f"{prefix}shutdown", {})) == "hidden"
    assert denial(await client.call_tool(f"{prefix}echo", {"message": "far too long to pass"})) == "denied"
