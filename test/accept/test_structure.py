"""A right answer from a slow path is not enough: what each program gets on each target is pinned here."""

import re

import pytest

from accept.case import PROGRAMS
from harness import ROOT, assert_golden, heddle
from targets import MAIN_TARGET, all_targets, binary_suffix

NAMES = sorted(path.stem for path in PROGRAMS.glob("*.tile"))
ENGINES = {"": "threads", " in the background": "async", " by TMA": "tma"}
SHARING = {"": "", " to the cluster": "+multicast", " for the pair": "+pair"}


def rows_of(program, target):
    """For each grid of the fast entry: its schedule, stages, matrix instructions and copy methods."""
    told = heddle("explain", "--no-assemble", PROGRAMS / f"{program}.tile", "-t", target, "--aligned").stdout
    for grid in re.split(r"^  grid on line \d+: ", told, flags=re.MULTILINE)[1:]:
        schedule, stages = re.match(r"(\w+) schedule(?:, (\d+) stage)?", grid).groups("1")
        work = "\n".join(re.findall(r"^ +: .*", grid, flags=re.MULTILINE))  # what stands under the source lines
        units = set(re.findall(r"multiplies with ([\w.-]+)", work))
        copies = re.findall(r"copies \w+( in the background| by TMA|)( to the cluster| for the pair|)", work)
        methods = {ENGINES[engine] + SHARING[shared] for engine, shared in copies}
        yield schedule, stages, ",".join(sorted(units)) or "-", ",".join(sorted(methods)) or "-"


@pytest.mark.parametrize("target", all_targets())
def test_golden_table(target):
    rows = [("program", "schedule", "stages", "products", "copies")]
    rows += [(program, *row) for program in NAMES for row in rows_of(program, target)]
    table = "".join("{:17}{:10}{:8}{:24}{}\n".format(*row) for row in rows)
    assert_golden(table, ROOT / f"test/golden/structure/{target}.txt")


@pytest.mark.parametrize("program", NAMES)
def test_assembles_with_no_spill(program, tmp_path):
    """Both entries on the main target, and on one other. A spill beside products, or a note from ptxas, warns."""
    other = [target for target in all_targets() if target != MAIN_TARGET]
    for target in (MAIN_TARGET, other[NAMES.index(program) % len(other)]):
        strictly = ["-Werror"] * (target == MAIN_TARGET)
        heddle(PROGRAMS / f"{program}.tile", "-t", target, *strictly, "-o", tmp_path / f"code{binary_suffix(target)}")
