"""Line tables."""

import pytest

from harness import heddle
from targets import binary_suffix


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
@pytest.mark.parametrize("name", ['a"b.tile', "a\\b.tile", "é b.tile"])
def test_any_path_assembles(name, target, twice):
    heddle(twice.rename(name), "-t", target, "-lineinfo", "-o", f"k{binary_suffix(target)}")
