"""The official client, in the legacy era, uses a real server that speaks only the modern one."""

import subprocess
import sys

import mcp_types as types
import pytest
from harness import CALLGATE, INTEROP, TIMEOUT_S, answer, elicit, sample, until
from mcp import Client, StdioServerParameters, stdio_client
from network import callgate

MODERN_ONLY = ["env", "SERVER_ERA=modern", sys.executable, str(INTEROP / "servers/conformance.py")]


@pytest.mark.anyio
async def test_a_legacy_client_is_asked_for_input_and_hears_of_changes(harness):
    heard = []

    async def hear(message):
        heard.append(type(message))

    program, *arguments = callgate(harness.folder, "open.yaml", "--", *MODERN_ONLY)
    with harness.stderr.open("a") as log:
        async with Client(
            stdio_client(StdioServerParameters(command=program, args=arguments), log),
            mode="legacy",
            read_timeout_seconds=TIMEOUT_S,
            sampling_callback=sample,
            elicitation_callback=elicit,
            list_roots_callback=harness.list_roots,
            message_handler=hear,
        ) as client:
            quoted = answer(await client.call_tool("test_input_required_result_multiple_inputs", {}))
            assert all(part in quoted for part in ("Ada", "Re: Say something", harness.root)), quoted
            assert "second" in answer(await client.call_tool("test_input_required_result_multi_round", {}))
            await client.call_tool("test_trigger_prompt_change", {})
            await until(lambda: types.PromptListChangedNotification in heard)


def test_a_scan_lists_its_tools(tmp_path):
    command = [CALLGATE, "scan", "--state-dir", str(tmp_path), "--", *MODERN_ONLY]
    run = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, cwd=tmp_path)
    assert run.returncode == 0 and "test_simple_text" in run.stdout, run
