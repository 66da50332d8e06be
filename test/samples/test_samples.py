"""Every sample against NumPy: on the reference, and on the emulator for each vendor."""

import pytest

from harness import heddle
from samples.cases import CASES, SAMPLES
from targets import AMD_TARGET, MAIN_TARGET

FIRST_CASES = list({case.program: case for case in reversed(CASES)}.values())[::-1]


def test_each_sample_has_an_aligned_case():
    assert {case.path for case in FIRST_CASES if case.aligned} == {*SAMPLES.glob("*.tile"), *SAMPLES.glob("serving/*")}


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case):
    heddle(case.path, "-Werror", "--emit=ir")
    case.check("ref", MAIN_TARGET)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_main_target(case):
    case.check("emu", MAIN_TARGET)


@pytest.mark.parametrize("case", FIRST_CASES, ids=str)
def test_amd_target(case):
    case.check("emu", AMD_TARGET)
