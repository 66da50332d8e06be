"""Every case on the reference and on the main target, and a share of them on each other target.

HEDDLE_TARGETS (`all`, or names with commas between) runs every case on those targets instead.
"""

import pytest

from harness import heddle
from targets import MAIN_TARGET, all_targets, shared_out
from workloads.cases import CASES, PROGRAMS


@pytest.mark.parametrize("case", CASES, ids=str)
def test_reference(case):
    case.check("ref", MAIN_TARGET)


@pytest.mark.parametrize(("target", "case"), shared_out(CASES), ids=str)
def test_emulator(target, case):
    case.check("emu", target)


@pytest.mark.parametrize("path", sorted(PROGRAMS.glob("*.tile")), ids=lambda path: path.stem)
def test_the_checker_accepts_the_first_schedule_on_every_target(folder, path):
    heddle(path, "-t", ",".join(all_targets()), "-o", "plan.json")
