"""With an open policy, the client sees through Callgate what it sees directly."""

import pytest
from harness import EVERYTHING, MODERN, answer, until

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("server", [EVERYTHING, MODERN])
async def test_sees_tools_resources_and_prompts(harness, server):
    async def steps(client):
        resources = await client.list_resources()
        return {
            "version": client.protocol_version,
            "resources": resources,
            "resource": await client.read_resource(resources.resources[0].uri),
            "prompts": await client.list_prompts(),
            "prompt": await client.get_prompt("simple-prompt"),
            "tools": await client.list_tools(),
            "echo": await client.call_tool("echo", {"message": 'é 🚪 "\n\u2028'}),
        }

    seen = await harness.direct_and_proxied(server, steps)
    assert seen["version"] == "2026-07-28"
    assert answer(seen["echo"]) == 'Echo: é 🚪 "\n\u2028'
    assert "simple prompt" in seen["prompt"].messages[0].content.text


async def test_writes_and_reads_a_large_file_and_sees_the_servers_own_errors(harness):
    path, content = str(harness.files / "large.txt"), "ünïcödé\n" * 100_000

    async def steps(client):
        answer(await client.call_tool("write_file", {"path": path, "content": content}))
        return [await client.call_tool("read_text_file", {"path": p}) for p in (path, f"{path}.missing")]

    large, missing = await harness.direct_and_proxied(harness.filesystem, steps)
    assert answer(large) == content
    assert missing.is_error


@pytest.mark.parametrize(
    ("server", "tool", "arguments"),
    [
        (EVERYTHING, "trigger-long-running-operation", {"duration": 0.03, "steps": 3}),
        (MODERN, "count", {"steps": 3}),
    ],
)
async def test_receives_progress_in_order(harness, server, tool, arguments):
    async def steps(client):
        received = []

        async def on_progress(progress, total, message):
            received.append(progress)

        answer(await client.call_tool(tool, arguments, progress_callback=on_progress))
        await until(lambda: 3 in received)
        return received

    assert await harness.direct_and_proxied(server, steps) == [1, 2, 3]


async def test_answers_requests_for_sampling_roots_and_elicitation(harness):
    async def steps(client):
        return [
            answer(await client.call_tool("trigger-sampling-request", {"prompt": "a haiku"})),
            answer(await client.call_tool("get-roots-list", {})),
            answer(await client.call_tool("trigger-elicitation-request", {})),
        ]

    sampling, roots, elicitation = await harness.direct_and_proxied(EVERYTHING, steps)
    assert "Re: " in sampling and "a haiku" in sampling
    assert harness.root in roots
    assert "Name: Ada" in elicitation


async def test_completes_a_call_that_needs_input_twice(harness):
    async def steps(client):
        first = await client.session.call_tool("interview", {}, allow_input_required=True)
        return first.result_type, first.input_requests, await client.call_tool("interview", {})

    result_type, requests, result = await harness.direct_and_proxied(MODERN, steps)
    assert result_type == "input_required"
    assert "elicitation/create" in [request.method for request in requests.values()]
    assert answer(result) == f"Re: Greet Ada in {harness.root}"
