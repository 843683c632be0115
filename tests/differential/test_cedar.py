"""The bundled Cedar plugin decides as cedarpy does, except that an error denies."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import cedar_inputs
from cedar_reference import Reference
from support import decide

FILES = 30
CALLS_FOR_EACH_FILE = 100
# Each file's policies, as an effect and whether it has `@approval`.
SHAPE = [("permit", False)] * 3 + [("forbid", False)] + [("forbid", True)] * 2

VERDICTS = {
    "allow": ("allow", ""),
    "hold": ("require_approval", "approval is required by {}"),
    "forbid": ("deny", "forbidden by {}"),
    "error": ("deny", "{} cannot be evaluated"),
    "no permit": ("deny", "no `permit`"),
}


def test_every_decision_equals_cedarpys(tmp_path: Path) -> None:
    (tmp_path / "entities.json").write_text(json.dumps(cedar_inputs.entities()))
    outcomes: Counter[str] = Counter()
    for seed in range(FILES):
        outcomes += compare(tmp_path, seed)
    print(f"{FILES * len(SHAPE)} policies, {outcomes.total()} decisions: {dict(outcomes)}")
    # Inputs that nearly all fail, or all pass, would compare very little.
    assert all(outcomes[outcome] > outcomes.total() / 20 for outcome in VERDICTS), outcomes


def compare(folder: Path, seed: int) -> Counter[str]:
    random = Random(seed)
    shape = random.sample(SHAPE, len(SHAPE))
    policies = {f"p{n}": cedar_inputs.policy(random, f"p{n}", *kind) for n, kind in enumerate(shape)}
    source = "".join(policies.values())
    (folder / "rules.cedar").write_text(source)
    cases = [cedar_inputs.call(random) for _ in range(CALLS_FOR_EACH_FILE)]
    entry = {"path": "rules.cedar", "data": {"entities": "entities.json"}}

    reference = Reference(policies)
    outcomes: Counter[str] = Counter()
    for case, actual in zip(cases, decide(folder, entry, cases, cedar_inputs.SERVERS), strict=True):
        expected = reference.expected(case)
        decision, phrase = VERDICTS[expected.outcome]
        details = f"seed {seed}: {case}\n{expected}\n{actual}\n{source}"
        assert actual.decision == decision and actual.code != "plugin_failed", details
        for name in expected.policies or [""]:
            assert phrase.format(name) in (actual.reason or ""), details
        outcomes[expected.outcome] += 1
    return outcomes
