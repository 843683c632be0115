"""Plugins and their reloads, as the client meets them."""

import os

import anyio
import pytest
from harness import MODERN, PLUGINS, POLICIES, answer, denial, until

pytestmark = pytest.mark.anyio


async def test_is_stopped_by_a_plugin_a_rate_limit_and_the_default(harness):
    harness.install("path-guard.wasm")
    async with harness.proxied("filesystem.yaml", harness.filesystem) as client:

        async def write(file):
            return await client.call_tool("write_file", {"path": f"{harness.files}/{file}", "content": "x"})

        assert denial(await write("public/../outside.txt")) == "denied"
        answer(await write("public/1.txt"))
        answer(await write("public/2.txt"))
        assert denial(await write("public/3.txt")) == "rate_limited"
        unlisted = await client.call_tool("create_directory", {"path": f"{harness.files}/public/new"})
        assert denial(unlisted) == "unlisted"

    assert sorted(os.listdir(harness.files)) == ["public", "salaries.txt"]
    assert sorted(os.listdir(harness.files / "public")) == ["1.txt", "2.txt", "menu.txt"]


async def test_gets_a_replaced_plugins_verdict_and_loses_no_call_meanwhile(harness):
    harness.install("path-guard.wasm")
    async with harness.proxied("filesystem.yaml", harness.filesystem) as client:

        async def read(file):
            return await client.call_tool("read_text_file", {"path": str(harness.files / file)})

        async def call_until(reloaded):
            while not reloaded.is_set():
                assert answer(await read("public/menu.txt")) == "soup"

        async def replace_under_load(source):
            before, reloaded = harness.reloads(), anyio.Event()
            async with anyio.create_task_group() as steady_calls:
                for _ in range(4):
                    steady_calls.start_soon(call_until, reloaded)
                harness.install("path-guard.wasm", source)
                await until(lambda: harness.reloads() > before)
                reloaded.set()

        assert denial(await read("salaries.txt")) == "denied"
        await replace_under_load(POLICIES / "allow-all.wat")
        assert answer(await read("salaries.txt")) == "plenty"
        await replace_under_load(PLUGINS / "path-guard.wasm")
        assert denial(await read("salaries.txt")) == "denied"


async def test_is_held_to_shell_guards_list(harness):
    harness.install("shell-guard.wasm")
    async with harness.proxied("shell.yaml", MODERN) as client:
        assert answer(await client.call_tool("echo", {"message": "ls -l"})) == "Echo: ls -l"
        assert denial(await client.call_tool("echo", {"message": "ls; whoami"})) == "denied"
