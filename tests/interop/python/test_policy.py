"""Rules and limits, as the client meets them."""

import pytest
from harness import EVERYTHING, MODERN, answer, denial, text
from mcp import MCPError

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("server", "hidden"), [(EVERYTHING, "get-tiny-image"), (MODERN, "shutdown")])
async def test_cannot_reach_what_the_policy_closes(harness, server, hidden):
    async with harness.direct(server) as direct, harness.proxied("closed.yaml", server) as client:
        resource = (await direct.list_resources()).resources[0]
        with pytest.raises(MCPError, match="(?i)policy"):
            await client.read_resource(resource.uri)
        with pytest.raises(MCPError, match="(?i)policy"):
            await client.get_prompt("simple-prompt")

        tools = (await direct.list_tools()).tools
        visible = [tool for tool in tools if tool.name != hidden]
        assert len(visible) == len(tools) - 1
        assert (await client.list_tools()).tools == visible
        assert denial(await client.call_tool(hidden, {})) == "hidden"

        assert answer(await client.call_tool("echo", {"message": "short"})) == "Echo: short"
        long = await client.call_tool("echo", {"message": "far too long to pass"})
        assert denial(long) == "denied"
        assert "Ten characters at most" in text(long)


async def test_gets_only_the_listed_resource_and_prompt(harness):
    async with harness.proxied("one-resource-one-prompt.yaml", MODERN) as client:
        assert client.protocol_version == "2026-07-28"
        assert (await client.read_resource("note://welcome")).contents[0].text == "Welcome"
        assert "simple prompt" in (await client.get_prompt("simple-prompt")).messages[0].content.text

        for request, name in [(client.read_resource, "note://salaries"), (client.get_prompt, "payroll")]:
            with pytest.raises(MCPError, match="^Policy violation: ") as denied:
                await request(name)
            assert denied.value.code == -32010
            assert denied.value.data["callgate/denial"]["code"] == "unlisted"


async def test_pays_once_for_a_call_that_needs_input_twice(harness):
    async with harness.proxied("one-interview.yaml", MODERN) as client:
        assert answer(await client.call_tool("interview", {})) == f"Re: Greet Ada in {harness.root}"
        assert denial(await client.call_tool("interview", {})) == "rate_limited"
