"""The benchmark's counting, and the GPU bundle on the emulator."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bench.gpu.__main__ import figures
from bench.machine_code import read_machine_code
from harness import execute, make

pytestmark = pytest.mark.xdist_group("bench")


def sass(*lines):
    code = (line if line.endswith(":") else f"        /*{16 * i:04x}*/ {line} ;" for i, line in enumerate(lines))
    return "EIATTR_REGCOUNT\n.word 0x000000a8\n.text.k:\n" + "\n".join(code)


def test_a_hot_loop_holds_its_branches_but_not_the_retries_of_a_wait():
    code = read_machine_code(
        sass(
            *(".L_x_0:", "STL [R1], R2"),  # the loop over tiles
            *(".L_x_1:", "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0", "@!P0 BRA `(.L_x_4)"),
            *(".L_x_2:", "HGMMA.64x256x16.F32.BF16 R24", "@P1 BRA `(.L_x_3)", "LDL R2, [R1]"),
            *(".L_x_3:", "@P2 BRA `(.L_x_1)", "@P3 BRA `(.L_x_0)", "EXIT"),
            *(".L_x_4:", "SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0", "@!P0 BRA `(.L_x_4)", "BRA `(.L_x_2)"),
        )
    )
    loop = code.hot_loop()
    assert (str(loop), loop.count("spill"), code.spills, code.registers) == ("6/1", 1, 2, 168)


def test_the_hot_loop_is_the_shortest_of_those_with_the_most_products():
    def loop(label, products, others):
        return f".LBB0_{label}:\n" + "  v_mfma_f32\n" * products + "  v_add\n" * others + f"  s_cbranch .LBB0_{label}\n"

    loops = loop(1, 2, 9) + loop(2, 2, 3) + loop(3, 1, 0)
    code = read_machine_code(f".amdgcn_target\n  s_nop\n{loops}  s_endpgm\n.Lfunc_end0:\n.vgpr_count: 40")
    assert (str(code.hot_loop()), code.registers) == ("6/2", 40)


def test_rates_and_ratios():
    ours = {"seconds": 200e-6, "flops": 2 * 4096**3, "bytes": 0}
    assert figures(ours, ours).split() == ["200.0", "us", "687.2", "TFLOP/s"]
    theirs = {"seconds": 250e-6, "flops": 0, "bytes": 2**29}
    assert " ".join(figures(theirs, ours).split()) == "250.0 us 2147 GB/s Heddle is 1.25 times as fast"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    packed, unpacked = tmp_path_factory.mktemp("packed"), tmp_path_factory.mktemp("un packed")
    make("gpu-bundle", f"BUNDLE_FOLDER={packed}")
    assert (packed / "heddle-gpu-bundle.tar.gz").stat().st_size < 60e6
    execute("tar", "-xf", packed / "heddle-gpu-bundle.tar.gz", "-C", unpacked)
    shutil.rmtree(packed)
    return unpacked / "heddle-gpu-bundle"


def rehearse(bundle, *words):
    env = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": ""}
    done = subprocess.run([bundle / "run", "--rehearse=sm_90a", *words], env=env, capture_output=True, check=False)
    assert Path("results.json").exists(), done.stderr
    return done.returncode, json.loads(Path("results.json").read_text())


def test_the_bundle_checks_samples_and_acceptance_programs(bundle, folder):
    status, results = rehearse(bundle, "vector_add", "short_sum")
    assert (status, results["device"], results["target"]) == (0, "the emulator", "sm_90a")
    assert {check["case"].partition("-")[0] for check in results["checks"]} == {"vector_add", "short_sum"}


def test_the_bundle_goes_on_after_a_hang(bundle, folder):
    """A source that never ends stands in for a kernel that does not."""
    source = bundle / "samples/conjugate_gradient.tile"
    source.unlink()
    os.mkfifo(source)
    status, results = rehearse(bundle, "--patience=10", "conjugate_gradient", "short_sum")
    first, *later = (check["failure"] for check in results["checks"])
    assert status == 1 and first.startswith("hung") and later and not any(later)


def test_the_bundles_compiler_runs_on_its_own_c_library(bundle):
    said = execute(bundle / "portable/heddle", "check", bundle / "samples/vector_add.tile", "--on=emu", "N=100")
    assert "matches the reference" in said
