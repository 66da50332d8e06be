"""Tiles beyond the registers give the reference's answer, from code whose size does not grow with theirs."""

from pathlib import Path

import numpy as np
import pytest

from accept.case import PROGRAMS
from harness import heddle, run
from targets import MAIN_TARGET, all_targets

PROGRAM = Path(__file__).with_name("large.tile")
KERNELS = ["update", "centre", "running", "shapes", "carried", "product", "nested", "deep", "scattered"]
OTHERS = [target for target in all_targets() if target != MAIN_TARGET]
RUNS = [(kernel, MAIN_TARGET, 504) for kernel in KERNELS]
RUNS += [(kernel, OTHERS[i % len(OTHERS)], 503) for i, kernel in enumerate(KERNELS)]


@pytest.mark.parametrize(("kernel", "target", "columns"), RUNS)
def test_agrees_with_reference(kernel, target, columns):
    x, y = np.random.default_rng(columns).integers(-4, 5, (2, 310, columns)).astype(np.float32)
    env = {"HEDDLE_EMU_UNITS": "1"}
    want, got = (run(PROGRAM, "-k", kernel, "-t", target, f"--on={on}", env=env, X=x, Y=y) for on in ("ref", "emu"))
    np.testing.assert_array_equal(got["Y"], want["Y"])


def test_code_does_not_grow():
    small, large = (heddle(PROGRAM, f"-DR={r}", f"-DC={r}", "--aligned", "--emit=ptx").stdout for r in (384, 1024))
    assert len(large) < 1.2 * len(small)


def test_tiles_that_can_be_loaded_again_need_no_workspace(folder):
    (folder / "rows.tile").write_text(
        "kernel rows(X: f32[R, N], Y: out f32[R, N]) {\n"
        "    grid r in 0..R { let c = span(N, 1 << 20); let e = exp(X[r, c]); Y[r, c] = e / sum(e); }\n}\n"
    )
    done = heddle("rows.tile", "--remarks", "--emit=schedule")
    assert "works in strips: " in done.stderr and "scratch" not in done.stdout


def test_large_accumulator_stays_in_registers(folder):
    gemm = PROGRAMS / "gemm.tile"
    heddle(gemm, "-DBM=512", "-DBN=512", "--aligned", "-Werror", "-o", "gemm.cubin", "-o", "gemm.ptx")
    code = (folder / "gemm.ptx").read_text()
    assert "wgmma.wait_group.sync.aligned 1" in code and "ld.global" not in code
