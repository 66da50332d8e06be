"""`run check`: compares every sample, acceptance program and workload with NumPy, and looks into what fails."""

import shutil
import time
from collections import Counter
from collections.abc import Iterable

from accept.case import Case
from accept.cases import CASES as ACCEPTANCE
from samples.cases import CASES as SAMPLES
from workloads.cases import CASES as WORKLOADS

from .evidence import Archive, Failure, investigate
from .trial import REPEATS, Trial
from .visit import Visit, in_parallel
from .watch import OUT_OF_TIME

SUITES = {"samples": SAMPLES, "workloads": WORKLOADS, "accept": ACCEPTANCE}
CASES = {case: f"{suite}.{case}" for suite, cases in SUITES.items() for case in cases}
# On a whole GPU these small cases give no block a second tile, so each also runs on two units.
LAUNCHES: list[tuple[str, ...]] = [(), ("--max-units=2",)]
CHECKS_SHARE = 0.22  # of the command's time, after which no case starts; the rest is for the evidence


def broadest_first(cases: Iterable[Case]) -> list[Case]:
    """Every program's first case, then every second one, and so on, in case time runs out."""
    seen: Counter[object] = Counter()
    turns = {}
    for case in cases:
        turns[case] = seen[case.path]
        seen[case.path] += 1
    return sorted(turns, key=turns.__getitem__)


def check_case(visit: Visit, case: Case, failures: dict[Case, Failure]) -> bool | None:
    """Whether it is right; None if there was no time to tell."""
    if visit.is_late(CHECKS_SHARE):
        return None
    trial = Trial.lay_out(visit, case)
    for options in LAUNCHES:
        if (why := trial.failure(*options)) == OUT_OF_TIME:
            return None
        visit.save("checks.jsonl", case=CASES[case], options=options, launches=REPEATS, failure=why)
        if why:
            failures[case] = Failure(CASES[case], trial, options, why)
            visit.say(f"FAILED {failures[case]}")
            return False
    shutil.rmtree(trial.folder)
    return True


def names_of(rehearsal: bool) -> list[str]:
    return [*dict.fromkeys(case.program for case in CASES)]


def check(visit: Visit, names: list[str]) -> tuple[int, list[str]]:
    """Returns how many cases failed, and the programs that there was no time for."""
    failures: dict[Case, Failure] = {}
    cases = broadest_first(case for case in CASES if case.program in names)
    verdicts = in_parallel(lambda case: check_case(visit, case, failures), cases)
    visit.say(f"{verdicts.count(True)} of {len(cases)} cases are right, after {time.monotonic() - visit.start:.0f} s")
    if failures:
        archive = Archive(visit.results)
        in_parallel(lambda case: investigate(failures[case], archive), broadest_first(failures))
        visit.say(f"\n{archive.path} holds the evidence")
    return verdicts.count(False), [*{case.program: None for case, verdict in zip(cases, verdicts) if verdict is None}]
