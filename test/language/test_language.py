"""Every case on the reference and on the main target, and a share of them on each other target.

HEDDLE_TARGETS (`all`, or names with commas between) runs every case on those targets instead.
"""

import os

import pytest

from language import effects, lanes, tiles  # noqa: F401 (they register their cases)
from language.kernel import CASES
from targets import MAIN_TARGET, all_targets, chosen_targets


def emulated():
    if "HEDDLE_TARGETS" in os.environ:
        return [(target, name) for target in chosen_targets(os.environ["HEDDLE_TARGETS"]) for name in CASES]
    others = [target for target in all_targets() if target != MAIN_TARGET]
    shares = [(target, name) for i, target in enumerate(others) for name in list(CASES)[i :: len(others)]]
    return [(MAIN_TARGET, name) for name in CASES] + shares


@pytest.mark.parametrize("name", CASES)
def test_reference(name):
    faults = CASES[name]().faults("ref", MAIN_TARGET)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("target", "name"), emulated())
def test_emulator(target, name):
    faults = CASES[name]().faults("emu", target)
    assert not faults, "\n".join(faults)
