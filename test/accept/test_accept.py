"""Every acceptance case on the reference and on the main target, and one of each program on the other targets."""

import numpy as np
import pytest

from accept.case import PROGRAMS, mismatch
from accept.cases import CASES
from targets import MAIN_TARGET, all_targets

ALIGNED = {case.program: [c for c in CASES if c.program == case.program and c.aligned] for case in CASES}
OTHER_TARGETS = [target for target in all_targets() if target != MAIN_TARGET]


def test_each_program_has_an_aligned_case():
    assert {program for program, cases in ALIGNED.items() if cases} == {p.stem for p in PROGRAMS.glob("*.tile")}


def test_one_wrong_element_is_a_mismatch():
    want = np.ones((100, 100))
    for wrong in (1.1, np.nan):
        got = want.copy()
        got[99, 3] = wrong
        assert "at (99, 3)" in mismatch(got, want, 0.01)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case):
    case.check("ref", MAIN_TARGET)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_main_target(case):
    case.check("emu", MAIN_TARGET)


@pytest.mark.parametrize("program", ALIGNED)
@pytest.mark.parametrize("target", OTHER_TARGETS)
def test_other_target(target, program):
    """The targets take turns through a program's cases."""
    cases = ALIGNED[program]
    cases[OTHER_TARGETS.index(target) % len(cases)].check("emu", target)
