"""Plugins, rules, limits and reloads, as the client meets them."""

import os

import anyio
import pytest
from mcp import MCPError
from scene import EVERYTHING, MODERN, PLUGINS, POLICIES, answer, denial, text, until

pytestmark = pytest.mark.anyio


async def test_is_stopped_by_a_plugin_a_rate_limit_and_the_default(scene):
    scene.install("path-guard.wasm")
    async with scene.gated("filesystem.yaml", scene.filesystem) as client:

        async def write(file):
            return await client.call_tool("write_file", {"path": f"{scene.files}/{file}", "content": "x"})

        assert denial(await write("public/../outside.txt")) == "denied"
        answer(await write("public/1.txt"))
        answer(await write("public/2.txt"))
        assert denial(await write("public/3.txt")) == "rate_limited"
        unlisted = await client.call_tool("create_directory", {"path": f"{scene.files}/public/new"})
        assert denial(unlisted) == "unlisted"

    assert sorted(os.listdir(scene.files)) == ["public", "salaries.txt"]
    assert sorted(os.listdir(scene.files / "public")) == ["1.txt", "2.txt", "menu.txt"]


async def test_gets_a_replaced_plugins_verdict_and_loses_no_call_meanwhile(scene):
    scene.install("path-guard.wasm")
    async with scene.gated("filesystem.yaml", scene.filesystem) as client:

        async def read(file):
            return await client.call_tool("read_text_file", {"path": str(scene.files / file)})

        async def call_until(reloaded):
            while not reloaded.is_set():
                assert answer(await read("public/menu.txt")) == "soup"

        async def replace_under_load(source):
            before, reloaded = scene.reloads(), anyio.Event()
            async with anyio.create_task_group() as steady_calls:
                for _ in range(4):
                    steady_calls.start_soon(call_until, reloaded)
                scene.install("path-guard.wasm", source)
                await until(lambda: scene.reloads() > before)
                reloaded.set()

        assert denial(await read("salaries.txt")) == "denied"
        await replace_under_load(POLICIES / "allow-all.wat")
        assert answer(await read("salaries.txt")) == "plenty"
        await replace_under_load(PLUGINS / "path-guard.wasm")
        assert denial(await read("salaries.txt")) == "denied"


async def test_is_held_to_shell_guards_list(scene):
    scene.install("shell-guard.wasm")
    async with scene.gated("shell.yaml", MODERN) as client:
        assert answer(await client.call_tool("echo", {"message": "ls -l"})) == "Echo: ls -l"
        assert denial(await client.call_tool("echo", {"message": "ls; whoami"})) == "denied"


@pytest.mark.parametrize(("server", "hidden"), [(EVERYTHING, "get-tiny-image"), (MODERN, "shutdown")])
async def test_cannot_reach_what_the_policy_closes(scene, server, hidden):
    async with scene.direct(server) as direct, scene.gated("closed.yaml", server) as client:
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


async def test_pays_once_for_a_call_that_needs_input_twice(scene):
    async with scene.gated("one-interview.yaml", MODERN) as client:
        assert answer(await client.call_tool("interview", {})) == f"Re: Greet Ada in {scene.root}"
        assert denial(await client.call_tool("interview", {})) == "rate_limited"
