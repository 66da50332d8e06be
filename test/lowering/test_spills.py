"""Spills are reported by `explain` as by a compile."""

import re

import pytest

from harness import ROOT, heddle
from targets import binary_suffix

WIDE = [ROOT / "samples/attention.tile", "-DD=256", "-DBQ=256", "--aligned"]
ALL_CLEAR = "no fast path was given up"


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_explain_lists_the_spills_of_the_binary(target, folder):
    said = heddle(*WIDE, "-t", target, "-o", f"k{binary_suffix(target)}").stderr
    spills = re.search(r"warning: (\w+ runs out of registers .*)", said)[1]
    told = heddle("explain", *WIDE, "-t", target).stdout
    assert spills in told.split("given up\n")[1] and ALL_CLEAR not in told


def test_explain_gives_no_all_clear_for_code_that_it_has_not_assembled(twice):
    assert ALL_CLEAR in heddle("explain", twice).stdout
    told = heddle("explain", twice, "--no-assemble").stdout
    assert "spills are unknown" in told and ALL_CLEAR not in told
