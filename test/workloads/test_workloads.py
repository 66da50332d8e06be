"""Every case on the reference and on the main target, and a share of them on each other target.

HEDDLE_TARGETS (`all`, or names with commas between) runs every case on those targets instead.
"""

import pytest

from targets import MAIN_TARGET, shared_out
from workloads.cases import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case):
    case.check("ref", MAIN_TARGET)


@pytest.mark.parametrize(("target", "case"), shared_out(CASES), ids=str)
def test_emulator(target, case):
    case.check("emu", target)
