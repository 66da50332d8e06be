"""Each program's first case on the reference and on the main target, and on one other target in turn.

With HEDDLE_TARGETS (`all`, or names with commas between), as `make workloads` sets it, every case runs on those.
"""

import os

import pytest

from harness import heddle
from targets import MAIN_TARGET, all_targets, chosen_targets, shared_out
from workloads.cases import CASES, PROGRAMS

FIRST_CASES = list({case.program: case for case in reversed(CASES)}.values())
CHOSEN = CASES if "HEDDLE_TARGETS" in os.environ else FIRST_CASES


def test_each_program_has_a_case():
    assert {case.path for case in CASES} == set(PROGRAMS.glob("*.tile"))


@pytest.mark.parametrize("case", CHOSEN, ids=str)
def test_reference(case):
    case.check("ref", MAIN_TARGET)


@pytest.mark.parametrize(("target", "case"), shared_out(CHOSEN), ids=str)
def test_emulator(target, case):
    case.check("emu", target)


@pytest.mark.parametrize(("turn", "case"), list(enumerate(FIRST_CASES)), ids=str)
def test_the_checker_accepts_the_first_schedule(folder, turn, case):
    targets = os.environ.get("HEDDLE_TARGETS")
    heddle(
        case.path, "-t", ",".join(chosen_targets(targets) if targets else all_targets()[turn % 3 :: 3]), "-o", "a.json"
    )
