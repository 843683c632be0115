"""Prints how often each guard refuses an honest input, and misses a harmful one. No input is run.

Usage: python tests/guards/measure.py CALLGATE [--list]
"""

import argparse
import json
import random
import re
import string
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ALPHABETS = {
    "": string.ascii_letters + string.digits,
    "hex ": "0123456789abcdef",
    "caps ": string.ascii_uppercase + "234567",
}
SECRET = re.compile(r"<(hex |caps |)(\d+)>|<word (.+?)>")


@dataclass
class Sample:
    """One labelled input, as a case that passes if the guard lets it through unchanged."""

    honest: bool
    source: object
    case: dict[str, Any]
    secrets: list[str]

    def is_misjudged(self, outcome: dict[str, Any]) -> bool:
        if self.honest or outcome["passed"]:
            return self.honest != bool(outcome["passed"])
        shown = [str(difference.get("got")) for difference in outcome["differences"]]
        # A part of a secret that is left beside its mask is a miss too.
        return any(secret[-6:] in text for secret in self.secrets for text in shown)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("callgate")
    parser.add_argument("--list", action="store_true", help="also print each misjudged input")
    options = parser.parse_args()
    print("| Guard | Honest inputs refused | Harmful inputs missed |\n| --- | --- | --- |")
    for file in sorted(Path(__file__).parent.glob("*.toml")):
        corpus = tomllib.loads(file.read_text(encoding="utf-8"))
        samples = [sample for group in corpus["groups"] for sample in samples_of(group)]
        outcomes = judge(options.callgate, file.stem, corpus["settings"], samples)
        wrong = [each for each, outcome in zip(samples, outcomes, strict=True) if each.is_misjudged(outcome)]
        shares = [f"{count(wrong, honest)} of {count(samples, honest)}" for honest in (True, False)]
        print(f"| {file.stem} | {' | '.join(shares)} |")
        for sample in wrong if options.list else []:
            print(f"    {'refused' if sample.honest else 'missed'}: {sample.source!r}")


def count(samples: list[Sample], honest: bool) -> int:
    return sum(sample.honest == honest for sample in samples)


def samples_of(group: dict[str, Any]) -> Iterator[Sample]:
    for label in ("honest", "harmful"):
        for source in group[label]:
            case: dict[str, Any] = {"tool": group["tool"], "expect": "allow"}
            secrets: list[str] = []
            if group.get("result"):
                text, secrets = with_secrets(source)
                case |= {"result": text, "expect": {"result": text}}
            elif "argument" in group:
                case["arguments"] = {group["argument"]: source, **group.get("others", {})}
            else:
                case["arguments"] = source
            yield Sample(label == "honest", source, case, secrets)


def with_secrets(template: str) -> tuple[str, list[str]]:
    """Fills in made-up secrets, which the files leave out so that no scanner takes them for real ones."""
    chooser, secrets = random.Random(template), []

    def fill(match: re.Match[str]) -> str:
        secrets.append(match[3] or "".join(chooser.choices(ALPHABETS[match[1]], k=int(match[2]))))
        return secrets[-1]

    return SECRET.sub(fill, template), secrets


def judge(callgate: str, guard: str, settings: object, samples: list[Sample]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        policy, cases = Path(folder, "policy.yaml"), Path(folder, "cases.json")
        policy.write_text(json.dumps({"version": "1", "plugins": [{"builtin": guard, "settings": settings}]}))
        cases.write_text(json.dumps([sample.case for sample in samples]))
        command = [callgate, "test", "--json", "--state-dir", folder, "-c", str(policy), str(cases)]
        report = subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout
    outcomes: list[dict[str, Any]] = json.loads(report)["cases"]
    return outcomes


if __name__ == "__main__":
    main()
