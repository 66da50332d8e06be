"""`run check`: compares every sample, acceptance program and workload with NumPy, and looks into what fails."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial

from accept.case import Case
from accept.cases import CASES as ACCEPTANCE
from samples.cases import CASES as SAMPLES
from workloads.cases import CASES as WORKLOADS

from .evidence import Archive, Failure, gist, investigate
from .trial import REPEATS, Trial
from .visit import Visit, in_parallel
from .watch import OUT_OF_TIME

SUITES = {"samples": SAMPLES, "workloads": WORKLOADS, "accept": ACCEPTANCE}
CASES = {case: f"{suite}.{case}" for suite, cases in SUITES.items() for case in cases}
MODEL = "llama"  # samples/llama with random weights, which launches many kernels through a generated wrapper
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


def check_model(visit: Visit) -> bool | None:
    outcome = visit.run([sys.executable, "-m", "llama.tiny"])
    if outcome.failure == OUT_OF_TIME:
        return None
    why = outcome.failure and outcome.output + outcome.failure
    visit.save("checks.jsonl", case=MODEL, options=[], launches=1, failure=why)
    if why:
        visit.say(f"FAILED {MODEL}: {gist(why)}")
    return not why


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
    return [MODEL, *dict.fromkeys(case.program for case in CASES)]


def check(visit: Visit, names: list[str]) -> tuple[int, list[str]]:
    """Returns how many cases failed, and the programs that there was no time for."""
    failures: dict[Case, Failure] = {}
    steps = [(MODEL, partial(check_model, visit))] if MODEL in names else []
    for case in broadest_first(case for case in CASES if case.program in names):
        steps.append((case.program, partial(check_case, visit, case, failures)))
    verdicts = in_parallel(lambda step: step[1](), steps)
    visit.say(f"{verdicts.count(True)} of {len(steps)} cases are right, after {time.monotonic() - visit.start:.0f} s")
    if failures:
        archive = Archive(visit.results)
        in_parallel(lambda case: investigate(failures[case], archive), broadest_first(failures))
        visit.say(f"\n{archive.path} holds the evidence")
    return verdicts.count(False), [*{name: None for (name, _), verdict in zip(steps, verdicts) if verdict is None}]
