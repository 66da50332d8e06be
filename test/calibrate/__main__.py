"""Runs the peers on the emulator, then lists the forms that Heddle's output uses and no peer does."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import ROOT
from peers.specs import TritonSpec

from .catalog import PEER_CASES
from .forms import forms_in
from .lapses import broken_rules, calibrate
from .launch import Case, read_log

# Between them, these builds of the acceptance programs take every schedule through the backends.
HEDDLE_BUILDS = {
    "sm_80": "auto",
    "sm_89": "auto",
    "sm_90a": "auto,temporal,static",
    "sm_100a": "auto,static",
    "sm_120a": "auto",
    "gfx90a": "auto",
    "gfx942": "auto,static",
    "gfx950": "auto,static",
}


def run_peers(cases: list[Case], seeds: int, rules: bool) -> tuple[int, set[str]]:
    """The number of failures, and the forms of the runs that passed."""
    failures, forms = 0, set[str]()
    passed, lapses = Counter[str](), Counter[str]()
    for case in cases:
        runs = [calibrate(case, seed) for seed in range(seeds)]
        if failure := next(filter(None, (run.outcome.failure for run in runs)), None):
            print(f"FAIL {case}: {failure}", flush=True)
            failures += 1
            continue
        forms |= forms_in(runs[0].outcome.executed)
        passed[case.target] += 1
        lapses.update({f"needed a repair: {lapse.name}" for run in runs for lapse in run.lapses})
        if rules and runs[0].outcome.executed and case.target.startswith("sm_"):
            peer = "Triton's" if isinstance(case.spec, TritonSpec) else "CUTLASS's"
            lapses.update(f"of {peer} break the rule {rule}" for rule in broken_rules(case, runs[0].module))
    by_target = ", ".join(f"{count} on {target}" for target, count in sorted(passed.items()))
    print(f"{passed.total()} peers passed ({by_target}), {failures} failed; they exercise {len(forms)} forms")
    for name, count in lapses.most_common():
        print(f"  {count} {name}")
    return failures, forms


def heddle_forms(targets: set[str]) -> tuple[int, set[str]]:
    """The number of failed sweeps, and the forms that the acceptance programs, workloads and language tests execute."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "forms"
        failures = 0
        for target in sorted(targets & HEDDLE_BUILDS.keys()):
            environment = os.environ | {"HEDDLE_EMU_FORMS": str(log), "HEDDLE_TARGETS": target}
            print(f"Heddle on {target}: ", end="", flush=True)
            for sweep in [
                ["test/accept/run.py", "-t", target, f"--schedules={HEDDLE_BUILDS[target]}"],
                ["-m", "pytest", "-q", "test/workloads", "test/language", "-k", "test_emulator"],
            ]:
                done = subprocess.run([sys.executable, *sweep], cwd=ROOT, env=environment, check=False)
                failures += done.returncode != 0
        return failures, forms_in(read_log(log))


def main() -> int:
    parser = argparse.ArgumentParser(prog="calibrate", description=__doc__)
    parser.add_argument("pattern", nargs="?", help="run only the peers whose TARGET/NAME matches, and not Heddle")
    parser.add_argument("--seeds", type=int, default=1, help="interleavings for each peer")
    parser.add_argument("--list", action="store_true", help="print the forms that the peers exercise")
    parser.add_argument("--rules", action="store_true", help="count the peers that break each rule of strict checks")
    arguments = parser.parse_args()

    cases = [case for name, case in PEER_CASES.items() if re.search(arguments.pattern or "", name)]
    if not cases:
        parser.error(f"no peer matches '{arguments.pattern}'")
    failures, calibrated = run_peers(cases, arguments.seeds, arguments.rules)
    if arguments.list:
        print(*sorted(calibrated), sep="\n")
    if arguments.pattern:
        return int(failures > 0)

    failed_sweeps, used = heddle_forms({case.target for case in cases})
    uncovered = sorted(used - calibrated)
    print(f"Heddle uses {len(used)} forms; no peer exercises {len(uncovered)} of them", *uncovered, sep="\n  ")
    return int(failures + failed_sweeps + len(uncovered) > 0)


if __name__ == "__main__":
    sys.exit(main())
