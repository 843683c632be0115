"""The npm packages and the wheel in $CALLGATE_PACKAGES, used from a new home by someone with no Callgate."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from harness import OFFICIAL, TIMEOUT_S, answer, denial
from mcp import Client, StdioServerParameters, stdio_client

PACKAGES = Path(os.environ["CALLGATE_PACKAGES"])
[LAUNCHER] = PACKAGES.glob("callgate-[0-9]*.tgz")
[PLATFORM_PACKAGE] = PACKAGES.glob("callgate-[a-z]*.tgz")
[WHEEL] = PACKAGES.glob("callgate-*.whl")
NPX = ["npx", "--yes", f"file:{PLATFORM_PACKAGE}"]
NPX_LAUNCHER = ["npx", "--yes", f"--package={LAUNCHER}", f"--package={PLATFORM_PACKAGE}", "callgate"]
UVX = ["uvx", str(WHEEL)]


class User:
    """Has a Cursor config with two official servers, which need `npx` and `python` to work as usual."""

    def __init__(self, home: Path) -> None:
        self.home = home
        self.project = home / "project"
        self.config = home / ".cursor/mcp.json"
        self.env = {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "CALLGATE_DESKTOP_NOTIFICATIONS": "off",
            "npm_config_cache": str(home / "cache/npm"),
            "npm_config_offline": "true",
            "npm_config_update_notifier": "false",
            "UV_CACHE_DIR": str(home / "cache/uv"),
            "UV_OFFLINE": "1",
        }
        self.project.mkdir()
        (self.project / "menu.txt").write_text("soup")
        files = ["--yes", f"file:{self.write_server_package()}", str(self.project)]
        servers = {
            "files": {"command": "npx", "args": files},
            "git": {"command": "python", "args": ["-m", "mcp_server_git"]},
        }
        self.config.parent.mkdir()
        self.config.write_text(json.dumps({"mcpServers": servers}))

    def write_server_package(self) -> Path:
        """A package that starts the installed filesystem server, so that `npx` downloads nothing."""
        folder = self.home / "server"
        folder.mkdir()
        (folder / "package.json").write_text('{"name": "server", "version": "1.0.0", "bin": "start.mjs"}')
        server = json.dumps((OFFICIAL / "server-filesystem/dist/index.js").as_uri())
        (folder / "start.mjs").write_text(f"#!/usr/bin/env node\nimport {server};\n")
        return folder

    def run(self, *command: str, status: int = 0) -> str:
        done = subprocess.run(
            command, cwd=self.project, env=self.env, input="", capture_output=True, text=True, timeout=120
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    async def use_files(self, entry: StdioServerParameters) -> None:
        async with Client(stdio_client(entry), read_timeout_seconds=TIMEOUT_S) as client:
            menu = {"path": str(self.project / "menu.txt")}
            assert answer(await client.call_tool("read_text_file", menu)) == "soup"
            assert denial(await client.call_tool("delete_everything")) == "unlisted"


@pytest.mark.parametrize("launcher", [NPX, NPX_LAUNCHER, UVX], ids=["npx", "npx-launcher", "uvx"])
def test_a_wrapped_config_outlasts_the_launchers_cache(tmp_path: Path, launcher: list[str]) -> None:
    user = User(tmp_path)
    original = user.config.read_text()
    assert "reloaded" in user.run(*launcher, "demo")

    output = user.run(*launcher, "wrap")
    assert "2 servers wrapped" in output
    entry = json.loads(user.config.read_text())["mcpServers"]["files"]
    assert f"was copied to {entry['command']}" in output
    policy = Path(entry["args"][1]).read_text()
    assert "read_text_file" in policy and "git_status" in policy, output

    shutil.rmtree(tmp_path / "cache")
    anyio.run(user.use_files, StdioServerParameters(**entry, env=user.env))
    add_to_path = next(line for line in output.splitlines() if "export PATH" in line)
    user.run("sh", "-c", f"{add_to_path}; callgate unwrap")
    assert user.config.read_text() == original


def test_only_a_real_wrap_makes_the_copy_and_a_later_one_upgrades_it(tmp_path: Path) -> None:
    user = User(tmp_path)
    policy = tmp_path / "policy.yaml"
    policy.write_text('version: "1"\ndefault: allow\n')
    wrap = [*UVX, "wrap", "-c", str(policy), "--state-dir", str(tmp_path / "state")]
    copy = tmp_path / "state/bin/callgate"
    assert str(copy) in user.run(*wrap, "--dry-run")
    assert not copy.exists()

    user.run(*wrap)
    assert "Nothing to change" in user.run(*wrap)
    copy.write_text("an older version")
    assert "was copied" in user.run(*wrap)
    copy.unlink()
    assert "was copied" in user.run(*wrap)
    assert user.run(str(copy), "--version").startswith("callgate ")


def test_the_launcher_passes_on_the_status_and_names_a_missing_package(tmp_path: Path) -> None:
    user = User(tmp_path)
    user.run("npm", "install", "--prefix", str(tmp_path), str(LAUNCHER))
    script = str(tmp_path / "node_modules/callgate/bin/callgate.cjs")
    name = PLATFORM_PACKAGE.name.rsplit("-", 1)[0]
    assert f"{name} is not installed" in user.run(script, "--version", status=1)

    binary = tmp_path / "node_modules" / name / "bin/callgate"
    binary.parent.mkdir(parents=True)
    binary.write_text('#!/bin/sh\necho "$1"\nexit 3\n')
    binary.chmod(0o755)
    assert user.run(script, "two words", status=3) == "two words\n"
