"""Every case on the reference and on the main target, and a share of them on each other target.

HEDDLE_TARGETS (`all`, or names with commas between) runs every case on those targets instead.
"""

import pytest

from language import batches, effects, lanes, narrow, order, tiles, views  # noqa: F401
from language.kernel import CASES
from targets import MAIN_TARGET, shared_out


@pytest.mark.parametrize("name", CASES)
def test_reference(name):
    faults = CASES[name]().faults("ref", MAIN_TARGET)
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(("target", "name"), shared_out(list(CASES)))
def test_emulator(target, name):
    faults = CASES[name]().faults("emu", target)
    assert not faults, "\n".join(faults)
