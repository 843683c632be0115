"""What passes a unit test in Node or CPython and could go wrong in the sandbox, tried on built modules.

Each language has one module, built from traps/, whose tools are the attempts below.
"""

import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

CALLGATE = os.environ["CALLGATE"]
LANGUAGES = os.environ["LANGUAGES"].split()
SOURCES = Path(__file__).with_name("traps")
SUFFIXES = {"javascript": "js", "python": "py"}
TIMEOUT_S = 600

SEGMENT = "a%2Fb%20%3F%C3%A9%21%2A%27%28%29~"
LOCAL_TIME = "use localTime(call, zone)"
LOOKUPS = "under `services`"
IMPORT_EARLY = "import it at the top of policy.py"
READ_EARLY = "under `data`"

ANSWERS = {
    "javascript": {
        "english_numbers": "0 -0 1,000 1.001 -1,234,567.891 1,000,000,000,000,000,000,000 0 1,000 "
        "18,446,744,073,709,551,616 NaN -∞",
        "english_case": "ÉI",
        "plain_compare": "-1",
        "letters": "true",
        "addresses": "6,true",
        "segment": SEGMENT,
    },
    "python": {
        "strptime": "2026-03-02",
        "zone": "2026-07-01 08:00:00-04:00",
        "zone_from_the_build": "2026-07-01 14:00:00+02:00",
        "zone_names": "True",
        "idna": "b'xn--bcher-kva.example'",
        "codecs": "['a7', '8198', 'a700', 'efbbbfc2a7', '5c786137', 'a1ec']",
        "late_module": "1/4",
        "late_package": "b",
        "late_mail": "ana@example.com",
        "mime_type": "application/json",
        "package_in_function": "b'xn--fa-hia.example'",
        "phone": "True",
        "segment": SEGMENT,
    },
}

REMEDIES = {
    "javascript": {
        "date_string": LOCAL_TIME,
        "date_only": LOCAL_TIME,
        "time_only": LOCAL_TIME,
        "intl": LOCAL_TIME,
        "dates_in_array": "Format each item",
        "typed_array": "Format each item",
        "german_number": "Use toFixed()",
        "currency": "Use toFixed()",
        "compare": "Compare with <",
        "turkish": "Use toLowerCase()",
        "normalize": "use an npm package",
        "fetch": LOOKUPS,
        "fetch_awaited": LOOKUPS,
        "fetch_caught": LOOKUPS,
        "socket": LOOKUPS,
        "https": LOOKUPS,
        "web_socket": LOOKUPS,
    },
    "python": {
        "unknown_zone": "No time zone found with key Asia/Atlantis",
        "late_subpackage": IMPORT_EARLY,
        "late_other_package": IMPORT_EARLY,
        "file": READ_EARLY,
        "package_file": READ_EARLY,
        "socket": LOOKUPS,
        "socket_caught": LOOKUPS,
        "urllib": LOOKUPS,
        "https": LOOKUPS,
    },
}

# Each prints what two lookups answer in a unit test, and then fails on a third, which it catches.
STUBS = {
    "javascript": [
        "node",
        "--input-type=module",
        "--eval",
        """
        import { testCall } from "./callgate/index.js";
        import plugin from "./policy.js";
        const found = { "billing/plans": { status: 200 } };
        console.log(plugin.evaluate(testCall({ tool: "get_then_post", found })).reason);
        found["billing/plans {}"] = { status: 201 };
        console.log(plugin.evaluate(testCall({ tool: "get_then_post", found })).reason);
        plugin.evaluate(testCall({ tool: "lookup_caught" }));
        """,
    ],
    "python": [
        "python3",
        "-c",
        """if True:
        from callgate import Call
        from policy import evaluate
        found = {"billing/plans": {"status": 200}}
        print(evaluate(Call("get_then_post", found=found), None).reason)
        found["billing/plans {}"] = {"status": 201}
        print(evaluate(Call("get_then_post", found=found), None).reason)
        evaluate(Call("get_then_post"), None)
        """,
    ],
}


def rows(table):
    return [(language, tool) for language in table for tool in table[language]]


@pytest.mark.parametrize(("language", "tool"), rows(ANSWERS))
def test_it_gives_the_right_answer(project, language, tool):
    assert project(language).reason(tool) == ANSWERS[language][tool]


@pytest.mark.parametrize(("language", "tool"), rows(REMEDIES))
def test_it_fails_with_the_remedy(project, language, tool):
    assert REMEDIES[language][tool] in project(language).run(tool)["error"]


@pytest.mark.parametrize("language", SUFFIXES)
def test_a_stack_trace_has_only_the_authors_files_and_lines(project, language):
    logs = json.dumps(project(language).run("nested_failure")["logs"])
    places = re.findall(r"\(([^()]+:\d+)\)", logs)
    suffix = SUFFIXES[language]
    assert places == [
        place(f"helper.{suffix}", "The inner frame"),
        place(f"policy.{suffix}", "The outer frame"),
        place(f"policy.{suffix}", "ATTEMPTS[call.tool]"),
    ]


@pytest.mark.parametrize("language", SUFFIXES)
def test_catching_a_pending_lookup_gives_no_verdict(project, language):
    assert project(language).reason("lookup_caught", {"billing/plans": {"status": 204}}) == "204"


@pytest.mark.parametrize("language", SUFFIXES)
def test_a_post_does_not_take_the_answer_of_a_get(project, language):
    found = {"billing/plans": {"status": 200}, "billing/plans {}": {"status": 201}}
    assert project(language).reason("get_then_post", found) == "200,201"


@pytest.mark.parametrize("language", SUFFIXES)
def test_a_unit_test_stubs_lookups_by_name(project, language):
    done = run(*STUBS[language], cwd=project(language).folder)
    assert done.stdout.split() == ["200,200", "200,201"]
    assert done.returncode == 1
    assert re.search("add the key .billing/plans. ", done.stderr)


def place(file, text):
    lines = (SOURCES / file).read_text(encoding="utf-8").splitlines()
    return f"{file}:{next(number for number, line in enumerate(lines, 1) if text in line)}"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=TIMEOUT_S)
    # pytest shows this only for a test that failed.
    print(done.stdout, done.stderr)
    return done


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Gives a language's project, which is built when a test first asks for it."""

    @cache
    def built(language):
        if language not in LANGUAGES:
            pytest.skip(f"{language} is not among LANGUAGES")
        return Project(language, tmp_path_factory.mktemp(language))

    return built


class Project:
    def __init__(self, language, parent):
        self.folder, self.state = parent / "traps", parent / "state"
        run(CALLGATE, "plugin", "new", "traps", "--lang", language, cwd=parent).check_returncode()
        for source in SOURCES.glob(f"*.{SUFFIXES[language]}"):
            shutil.copy(source, self.folder)
        run(CALLGATE, "plugin", "build", "--skip-cases", cwd=self.folder).check_returncode()

    def run(self, tool, found=None):
        flags = ["--json", "--state-dir", self.state, "--found", json.dumps(found or {})]
        return json.loads(run(CALLGATE, "plugin", "run", "traps.wasm", tool, *flags, cwd=self.folder).stdout)

    def reason(self, tool, found=None):
        report = self.run(tool, found)
        assert report["error"] is None
        return report["verdict"]["reason"]
