"""The official conformance suite cannot tell that Callgate is there, even when it translates.

One route alone: `PYTEST_ADDOPTS='-k to_stdio' tests/run conformance`.
"""

import json
import re
import subprocess
import sys

import pytest
from harness import INTEROP, OFFICIAL
from mcp import Client, MCPError
from network import callgate, listening

SUITE = OFFICIAL / "conformance"
SERVER = [sys.executable, str(INTEROP / "servers/conformance.py")]
# The suite runs these with 2026-07-28, but leaves them out of its score.
HEADER_SCENARIOS = ["http-header-validation", "http-custom-header-server-validation"]
# The scenarios that no translation for a legacy server can pass, each with the fault that it must report.
# docs/protocol.md gives the reasons.
UNTRANSLATABLE = {
    "input-required-result-basic-elicitation": 'missing expected key "user_name"',
    "input-required-result-ignore-extra-params": "did not return complete result",
}


@pytest.fixture(scope="module")
def direct(tmp_path_factory):
    with listening([*SERVER, "http"], tmp_path_factory.mktemp("server") / "log") as url:
        yield url


@pytest.fixture
def to_http(direct, tmp_path):
    command = callgate(tmp_path, "open.yaml", "--port", "0", "--upstream", direct)
    with listening(command, tmp_path / "log") as url:
        yield url


@pytest.fixture
def to_stdio(tmp_path):
    with listening(callgate(tmp_path, "open.yaml", "--port", "0", "--", *SERVER), tmp_path / "log") as url:
        yield url


@pytest.mark.parametrize(
    ("revision", "count", "unscored"),
    [("2025-11-25", 30, []), ("2026-07-28", 37, HEADER_SCENARIOS)],
    ids=["legacy", "modern"],
)
@pytest.mark.parametrize("route", ["direct", "to_http", "to_stdio"])
def test_passes_every_scenario(request, tmp_path, route, revision, count, unscored):
    scenarios = required(revision)
    assert len(scenarios) == count
    checks = run_suite(request.getfixturevalue(route), revision, tmp_path / "results")
    assert_passed(scenarios + unscored, checks, tmp_path)


def test_translates_every_legacy_scenario_for_a_modern_server(tmp_path):
    checks = run_translated("2025-11-25", "modern", tmp_path)
    assert_passed(required("2025-11-25"), checks, tmp_path)


def test_translates_the_modern_scenarios_for_a_legacy_server(tmp_path):
    checks = run_translated("2026-07-28", "legacy", tmp_path)
    scenarios = [name for name in required("2026-07-28") + HEADER_SCENARIOS if name not in UNTRANSLATABLE]
    assert_passed(scenarios, checks, tmp_path)
    for name, expected in UNTRANSLATABLE.items():
        (fault,) = faults_in(checks[name])
        assert expected in fault


@pytest.mark.parametrize(("era", "mode"), [("modern", "legacy"), ("legacy", "2026-07-28")])
@pytest.mark.anyio
async def test_the_server_of_one_era_refuses_a_client_of_the_other(tmp_path, era, mode):
    with (
        listening([*SERVER, "http"], tmp_path / "log", SERVER_ERA=era) as url,
        pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True),
    ):
        async with Client(url, mode=mode) as client:
            await client.list_tools()


def run_translated(revision, era, folder):
    """Runs the suite through Callgate to an HTTP server that speaks only `era`."""
    with (
        listening([*SERVER, "http"], folder / "server.log", SERVER_ERA=era) as server,
        listening(callgate(folder, "open.yaml", "--port", "0", "--upstream", server), folder / "log") as url,
    ):
        return run_suite(url, revision, folder / "results")


def assert_passed(scenarios, checks, folder):
    faults = {name: found for name in scenarios if (found := faults_in(checks.get(name, [])))}
    if faults:
        lines = [f"{name}: {fault}" for name, found in faults.items() for fault in found]
        score = f"{len(scenarios) - len(faults)} of {len(scenarios)} passed; details are in {folder}"
        pytest.fail("\n".join([score, *lines]), pytrace=False)


def required(revision, side="server"):
    listing = (SUITE / f"requirements/{revision}.yaml").read_text()
    return re.findall(r"- (\S+)", re.search(rf"^{side}:\n((?: .*\n)+)", listing, re.MULTILINE)[1])


def run_suite(url, revision, results):
    """Each scenario's checks, by its name."""
    command = ["node", SUITE / "dist/index.js", "server", "--url", url, "--requirements", revision]
    run = subprocess.run([*command, "--output-dir", results], capture_output=True, text=True, timeout=600)
    checks = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", file.parent.name)[1]: json.loads(file.read_bytes())
        for file in results.glob("*/checks.json")
    }
    assert checks, run.stdout + run.stderr
    return checks


def faults_in(checks):
    """A warning counts too: the server alone earns none, so it would give Callgate away."""
    faults = [
        f"{check['status']} {check['name']}: {check.get('errorMessage', check['description'])}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    ]
    return faults or ([] if any(check["status"] == "SUCCESS" for check in checks) else ["no check passed"])
