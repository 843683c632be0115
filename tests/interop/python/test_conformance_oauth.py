"""Callgate passes the official conformance suite's scenarios for a client's authorization."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import CALLGATE
from test_conformance import SUITE, assert_passed, required

HERE = Path(__file__).parent
EXTENSIONS = ["auth/client-credentials-basic"]
FOR_2025_03_26 = ["auth/2025-03-26-oauth-metadata-backcompat", "auth/2025-03-26-oauth-endpoint-fallback"]
# A client that does nothing passes most of these, so the reason for each refusal is checked too.
REFUSALS = {
    "auth/scope-retry-limit": "although that was granted",
    "auth/resource-mismatch": "which is not this server",
    "auth/metadata-issuer-mismatch": "names another issuer",
    "auth/iss-supported-missing": "`iss`",
    "auth/iss-wrong-issuer": "`iss`",
    "auth/iss-unexpected": "`iss`",
    "auth/iss-normalized": "`iss`",
}


@pytest.mark.parametrize(("revision", "count"), [("2025-11-25", 14), ("2026-07-28", 25)])
def test_passes_every_required_scenario(tmp_path, revision, count):
    scenarios = [name for name in required(revision, "client") if name.startswith("auth/")]
    assert len(scenarios) == count
    check(scenarios + EXTENSIONS, ["--requirements", revision], tmp_path)


def test_signs_in_to_servers_from_before_resource_metadata(tmp_path):
    check(FOR_2025_03_26, ["--suite", "backcompat", "--spec-version", "2025-03-26"], tmp_path)


def check(scenarios, selection, folder):
    suite = ["node", "--require", HERE / "loopback.cjs", SUITE / "dist/index.js", "client", *selection]
    client = f"{sys.executable} {HERE / 'oauth_client.py'}"
    variables = {"CALLGATE": CALLGATE, "SCENARIOS": " ".join(scenarios), "LOCK_FILE": str(folder / "lock")}
    run = subprocess.run(
        [*suite, "--command", client, "--timeout", "300000", "--output-dir", folder],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    results = {
        "auth/" + re.sub(r"-\d{4}-\d\d-\d\dT.+", "", path.name): path for path in folder.glob("auth/*")
    }
    assert results.keys() >= set(scenarios), run.stdout + run.stderr
    checks = {name: json.loads((results[name] / "checks.json").read_bytes()) for name in scenarios}
    assert_passed(scenarios, checks, folder)
    for name in scenarios:
        printed = (results[name] / "stdout.txt").read_text()
        assert REFUSALS[name] in printed if name in REFUSALS else printed == "test\n", f"{name}: {printed}"
