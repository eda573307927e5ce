"""Take out each guard of the protocol in turn, in a copy, and check that some test then fails.

`make guards` runs it, and so does CI. It takes a few minutes.
"""

import ast
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[1]
# The pinned vectors would catch most of these for the wrong reason.
TESTS = [
    "test_hostile_set_up",
    "test_hostile_recovery",
    "test_hostile_sums",
    "test_chain_and_faults",
    "test_wire",
]
# The guards that are not a `raise`.
EDITS = [
    ("_site.py", "Step(), store=True)", "Step())"),
    ("_site.py", "m.Pledges, store=True)", "m.Pledges)"),
    ("_site.py", "store=is_first", "store=False"),
    ("_site.py", "            self._expected = None\n", ""),
    ("_site.py", "self._outcomes, self._vector = (), None", "pass"),
    ("_site.py", "self._outcomes = (m.Sum,)", "self._outcomes = (m.Sum, m.Skip)"),
    ("_outcomes.py", "check_quorum(len(sites), terms.quorum(round))", "pass"),
    ("_outcomes.py", "m.Confirmation, quorum", "m.Confirmation, 1"),
    ("_outcomes.py", '"state", channel.epoch, *fields_of(round), state', '"state", state'),
    ("_epoch.py", "Hello, terms.threshold", "Hello, 1"),
    ("_epoch.py", "round, sender, recipient)", "round, sender + recipient)"),
    ("_epoch.py", "self.id, round, sender", "self.id, sender"),
    ("_recovery.py", "RoundKey, self._threshold", "RoundKey, 1"),
    ("_recovery.py", "Pledge, self._threshold", "Pledge, 1"),
    ("_recovery.py", "check_quorum(len(self._survivors), self._threshold)", "pass"),
    ("_recovery.py", '"survivors", cohort, ', '"survivors", '),
    ("_masks.py", "added = set(sites)", "added = set()"),
    ("_masks.py", "terms, epoch, *fields_of(round), ", "terms, epoch, "),
    ("_masks.py", "terms, epoch, *fields_of(round), cohort,", "terms, *fields_of(round),"),
    ("_masks.py", "cohort, state)", "cohort)"),
    ("_masks.py", '"pair mask", self._scope, ', '"pair mask", '),
    ("_masks.py", '"pad", self._scope, ', '"pad", '),
    ("_coordinator.py", "count > self._terms.colluders", "count"),
    ("_site.py", "store=bool(memory.confirmed)", "store=False"),
    ("_site.py", "self._epoch.require_everyone()", "pass"),
    ("_site.py", "len(self._epoch.members)", "self._terms.threshold"),
    ("_site.py", "self._group.of_round(round.number)", "self._group"),
    ("_epoch.py", "        self.require_everyone()\n", ""),
    ("_epoch.py", "if not round:", "if False:"),
    ("_outcomes.py", "store=memory.dump(), ", ""),
    ("_outcomes.py", "if round.everyone or", "if"),
    ("_keys.py", "self._key(number + 1), number + 1", "self.chain, self.first"),
    ("_coordinator.py", "self._is_agreeing = True", "pass"),
    ("_party.py", "self._failure = error", "pass"),
]


def mutants():
    for path in sorted((ROOT / "secfedner/secagg").glob("_*.py")):
        lines = path.read_text().splitlines(keepends=True)
        for node in ast.walk(ast.parse("".join(lines))):
            raised = ast.unparse(node) if isinstance(node, ast.Raise) else ""
            if raised.startswith(("raise ProtocolError", "raise _malformed")):
                kept = [*lines[: node.lineno - 1], " " * node.col_offset + "pass\n"]
                yield path.name, f"line {node.lineno}", "".join(kept + lines[node.end_lineno :])
    for name, old, new in EDITS:
        source = (ROOT / "secfedner/secagg" / name).read_text()
        if old not in source:
            sys.exit(f"{name} no longer has {old!r}. Update EDITS.")
        yield name, old.strip(), source.replace(old, new, 1)


def passes(copy, is_mutant=True):
    """Only the run with every guard writes bytecode, so none can stand in for a mutant's."""
    files = [f"tests/secagg/{name}.py" for name in TESTS]
    command = [sys.executable, "-Bm" if is_mutant else "-m", "pytest", "-xq", "--tb=no", *files]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    status = subprocess.run(command, cwd=copy, env=environment, capture_output=True).returncode
    if status not in (0, 1):
        sys.exit(f"pytest could not run the tests (exit status {status}).")
    return status == 0


def missed_among(share):
    """Each share of the mutants has a copy of its own, so that they run side by side."""
    with tempfile.TemporaryDirectory() as folder:
        copy, missed = Path(folder), 0
        for part in ("secfedner", "tests"):
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        if not passes(copy, is_mutant=False):
            sys.exit("The tests fail with every guard in place.")
        for name, place, source in share:
            target = copy / "secfedner/secagg" / name
            original = target.read_text()
            target.write_text(source)
            if passes(copy):
                missed += 1
                print(f"No test fails without {name}, {place}", flush=True)
            target.write_text(original)
    return missed


def main():
    every, workers = list(mutants()), min(os.cpu_count() or 1, 4)
    with ThreadPoolExecutor(workers) as pool:
        missed = sum(pool.map(missed_among, (every[first::workers] for first in range(workers))))
    print(f"{len(every) - missed} of {len(every)} guards are held by a test.")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
