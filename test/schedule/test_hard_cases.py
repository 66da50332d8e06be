"""Valid programs that strain one part of the scheduler. Each must pass the checker at the first attempt."""

import re
from pathlib import Path

import pytest

from harness import heddle
from targets import all_targets

PROGRAMS = Path(__file__).parent / "hard_cases.tile"
# The target that each strains, and its sizes.
CASES = {
    "fused_mlp": ("sm_100a", "M=260 N=300"),
    "branch_after_phases": ("gfx942", "M=130 N=100"),
    "nine_loops": ("sm_90a", "N=136"),
    "loops_of_one_count": ("sm_100a", "M=70 N=96"),
    "operand_after_loop": ("sm_90a", "M=300 N=96"),
    "fill_past_the_end": ("gfx90a", "M=200 N=70"),
    "wide_rows": ("sm_90a", "M=2"),
    "product_beside_cube": ("sm_90a", "M=40 N=40 K=40"),
    "many_free_widths": ("sm_90a", "N=2 C=3 H=5 W=40"),
}


@pytest.mark.parametrize("kernel", CASES)
def test_schedules_cleanly_on_every_target(folder, kernel):
    heddle(PROGRAMS, "-k", kernel, "-t", ",".join(all_targets()), "-Werror", "-o", "plan.json")


@pytest.mark.parametrize("kernel", CASES)
def test_agrees_with_the_reference(kernel):
    target, sizes = CASES[kernel]
    heddle("check", PROGRAMS, "-k", kernel, "-t", target, "--on=emu", "--seeds=1", *sizes.split())


@pytest.mark.parametrize("path", sorted((PROGRAMS.parent / "random").glob("*.tile")), ids=lambda path: path.stem)
@pytest.mark.parametrize("target", ["sm_90a", "sm_100a"])
def test_a_random_program_that_strains_the_scheduler(path, target):
    assert "schedule = spatial" in heddle(path, "-t", target, "-Werror", "--emit=schedule").stdout


def test_grids_keep_one_number_of_warps_on_amd_after_stepping_down():
    flags = "-k small_grid_first -t gfx942 --schedule=temporal --emit=schedule"
    assert len(set(re.findall(r"role .*warps = (\d+)", heddle(PROGRAMS, *flags.split()).stdout))) == 1


def test_later_grids_get_the_widths_of_the_first():
    loads = [line.split(" : ")[1] for line in emitted("many_free_widths").splitlines() if " = load " in line]
    assert len(loads) == 8 and len(set(loads)) == 1


def test_a_fixed_width_is_not_taken_for_a_free_one(folder):
    source = "kernel k(X: inout f32[M, 11]) { grid m in tiles(M) { X[m, :] += 1; } }"
    (folder / "k.tile").write_text(source)
    assert "f32[256, 11]" in heddle("k.tile", "--emit=ir").stdout


@pytest.mark.parametrize("target", ["sm_86", "sm_90a"])
def test_async_leaves_the_widths_alone(folder, target):
    source = """kernel k(A: f32[M, 256], B: f32[256, N], C: out f32[M, N]) {{
        grid m in tiles(M, 32) {{
            for n in tiles(N) {{ C[m, n] = tf32(A[m, :]) @ tf32({} B[:, n])); }}
        }}
    }}"""

    def widths(opening):
        (folder / "k.tile").write_text(source.format(opening))
        return re.findall(r"trips .*width = (\d+)", heddle("k.tile", "-t", target, "--emit=ir").stdout)

    assert widths("(await async") == widths("(")


def emitted(kernel):
    return heddle(PROGRAMS, "-k", kernel, "--emit=ir").stdout


def test_a_pipelined_loop_in_another(folder):
    """The outer loop has a ring, and the inner one loads its small rows a trip ahead."""
    (folder / "k.tile").write_text("""
        kernel k(A: f16[2, K], B: f16[R, 64, 64], Y: out f32[R, 2, 64]) {
            grid _ in 0..1 with (schedule = "temporal") {
                for r in 0..R {
                    var (acc, b) = (zeros((2, 64)), B[r, :, :] + 1);
                    for k in tiles(K, 64) { acc += (pad(A[:, k], 0) * 2) @ b; b = -b; }
                    Y[r, :, :] = acc;
                }
            }
        }""")
    heddle("check", "k.tile", "-t", "sm_80", "K=200", "R=5")


def test_a_product_that_fits_in_no_parts_rules_its_placement_out(folder):
    (folder / "k.tile").write_text("""
        kernel k(A: i64[3, 32, N], Y: out f32[M, N], Z: out f16[N, M]) {
            grid n in tiles(N, 80), m in tiles(M, 64) {
                Y[m, n] = f32(sum(full((3, m, 32), 1, i64) @ A[:, :, n], 0));
                Z[n, m] = full((n, m), 1, f16);
            }
        }""")
    heddle("check", "k.tile", "-t", "gfx90a", "M=70", "N=90")
