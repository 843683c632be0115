"""One test's folder, and the official Python client's connections, direct or through Callgate."""

import os
import shutil
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

import anyio
import mcp_types as types
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client import Transport

INTEROP = Path(__file__).resolve().parent.parent
CALLGATE = os.environ.get("CALLGATE", str(INTEROP / "../../target/debug/callgate"))
PLUGINS = Path(os.environ.get("CALLGATE_PLUGINS", INTEROP / "../../plugins/dist"))
POLICIES = INTEROP / "policies"
OFFICIAL = INTEROP / "node_modules/@modelcontextprotocol"
EVERYTHING = ["node", str(OFFICIAL / "server-everything/dist/index.js"), "stdio"]
MODERN = [sys.executable, str(INTEROP / "servers/modern.py")]
TIMEOUT_S = 60

Seen = TypeVar("Seen")


OF_ONE_ERA = {"version", "_meta", "ttlMs", "cacheScope", "execution"}


class Harness:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = folder / "files"
        self.root = self.files.as_uri()
        self.stderr = folder / "stderr.log"
        self.filesystem = ["node", str(OFFICIAL / "server-filesystem/dist/index.js"), str(self.files)]
        (self.files / "public").mkdir(parents=True)
        (self.files / "public/menu.txt").write_text("soup")
        (self.files / "salaries.txt").write_text("plenty")
        self.stderr.touch()

    def client(self, transport: Transport, mode: str = "auto") -> Client:
        return Client(
            transport,
            mode=mode,
            read_timeout_seconds=TIMEOUT_S,
            sampling_callback=sample,
            elicitation_callback=elicit,
            list_roots_callback=self.list_roots,
        )

    @asynccontextmanager
    async def direct(self, command: list[str], mode: str = "auto") -> AsyncIterator[Client]:
        with self.stderr.open("a") as log:
            env = {"CALLGATE_DESKTOP_NOTIFICATIONS": "off"}
            transport = stdio_client(
                StdioServerParameters(command=command[0], args=command[1:], env=env), log
            )
            async with self.client(transport, mode) as client:
                yield client

    @asynccontextmanager
    async def proxied(self, policy: str, server: list[str]) -> AsyncIterator[Client]:
        file = self.folder / "policy.yaml"
        file.write_text((POLICIES / policy).read_text().replace("FOLDER", str(self.folder)))
        state = self.folder / "state"
        async with self.direct(
            [CALLGATE, "-c", str(file), "--state-dir", str(state), "--", *server]
        ) as client:
            yield client

    async def direct_and_proxied(self, server: list[str], steps: Callable[[Client], Awaitable[Seen]]) -> Seen:
        """Runs `steps` directly and through Callgate, and returns what the latter showed. Both must agree."""
        async with self.direct(server) as client:
            direct = await steps(client)
        async with self.proxied("open.yaml", server) as client:
            proxied = await steps(client)
        assert proxied == direct if server == MODERN else without_era(proxied) == without_era(direct)
        return proxied

    def install(self, name: str, source: Path | None = None) -> None:
        """Puts `source` beside the policy as `name`, by a rename."""
        staged = self.folder / "staged"
        shutil.copyfile(source or PLUGINS / name, staged)
        staged.replace(self.folder / name)

    def reloads(self) -> int:
        return self.stderr.read_bytes().count(b"policy reloaded")

    async def list_roots(self, context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": self.root}]})


def without_era(seen: object) -> object:
    """Leaves out what only one era has, since a client that probes stays modern behind Callgate."""
    if isinstance(seen, types.Result):
        seen = seen.model_dump(by_alias=True)
    if isinstance(seen, dict):
        return {key: without_era(value) for key, value in seen.items() if key not in OF_ONE_ERA}
    return [without_era(item) for item in seen] if isinstance(seen, list) else seen


async def sample(context: object, params: types.CreateMessageRequestParams) -> types.CreateMessageResult:
    """Quotes the prompt, so that a result shows that both directions arrived whole."""
    prompt = params.messages[0].content
    assert isinstance(prompt, types.TextContent)
    reply = types.TextContent(text=f"Re: {prompt.text}")
    return types.CreateMessageResult(model="stand-in", role="assistant", content=reply)


async def elicit(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    return types.ElicitResult(action="accept", content={"name": "Ada"})


def answer(result: types.CallToolResult) -> str:
    """The text of a result that must not be an error."""
    assert not result.is_error, result
    return text(result)


def text(result: types.CallToolResult) -> str:
    return "\n".join(part.text for part in result.content if isinstance(part, types.TextContent))


def denial(result: types.CallToolResult) -> str:
    """The code of a result that must be Callgate's denial."""
    assert result.is_error and result.meta, result
    assert text(result).startswith("Policy violation: ")
    return str(result.meta["callgate/denial"]["code"])


async def until(holds: Callable[[], bool]) -> None:
    with anyio.fail_after(TIMEOUT_S):
        while not holds():
            await anyio.sleep(0.01)
