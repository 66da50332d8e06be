"""Free widths give a few entries, among which the launcher picks by the sizes."""

import json
import os

import numpy as np
import pytest

from harness import EMULATOR, ROOT, execute, heddle, run

GEMM = ROOT / "test/workloads/programs/auto_gemm.tile"

HOST = """
#include "auto_gemm.h"
#include <stdio.h>
int main(void) {
    auto_gemm_args deep = {(void *)16, (void *)16, (void *)16, .M = 256, .N = 256, .K = 65536}, large = deep;
    large.M = large.N = 8192;
    printf("%zu %zu %s ", auto_gemm_workspace(&deep), auto_gemm_workspace(&large), auto_gemm_entry(&deep));
    deep.workspace = (void *)16;
    printf("%s %s", auto_gemm_entry(&deep), auto_gemm_entry(&large));
}
"""


@pytest.mark.parametrize(
    ("target", "sizes"),
    [("sm_90a", "M=1 N=4096 K=4096"), ("sm_90a", "M=256 N=256 K=65536"), ("gfx950", "M=1024 N=1024 K=1024")],
)
def test_small_problems_keep_most_units_busy(target, sizes):
    found = json.loads(heddle("estimate", GEMM, "-t", target, "--aligned", "--json", *sizes.split()).stdout)
    assert found["blocks"] >= 0.7 * found["units"]


@pytest.mark.parametrize("term", ["W[n, k] * x[k], axis = 1", "W[k, n] * x[k][:, new], axis = 0"])
def test_a_product_with_a_vector_keeps_most_units_busy(folder, term):
    (folder / "k.tile").write_text(f"""
        kernel k(W: f32[N, N], x: f32[N], y: out f32[N]) {{
            grid n in tiles(N) {{
                var acc = zeros((n,));
                for k in tiles(N) {{ acc += sum({term}); }}
                y[n] = acc;
            }}
        }}""")
    found = json.loads(heddle("estimate", "k.tile", "--aligned", "--json", "N=4096").stdout)
    assert found["blocks"] >= 0.7 * found["units"]


def test_fixed_sizes_get_one_entry():
    plan = json.loads(heddle(GEMM, "--aligned", "-DM=16", "-DN=4096", "-DK=4096", "--emit=json").stdout)
    assert [entry["name"] for entry in plan["plans"][0]["entries"]] == ["auto_gemm_fast"]


def test_a_host_with_no_workspace_gets_an_entry_that_needs_none(folder):
    heddle(GEMM, "-t", "sm_90a", "--aligned", "-o", "auto_gemm.c", "-o", "auto_gemm.h")
    (folder / "host.c").write_text(HOST)
    execute("cc", "host.c", "auto_gemm.c", "-o", "host", "-ldl", "-lpthread")
    emulated = {"LD_LIBRARY_PATH": str(EMULATOR), "HEDDLE_EMU_TARGET": "sm_90a"}
    deep_bytes, large_bytes, without, given, large = execute(os.path.abspath("host"), env=emulated).split()
    assert int(deep_bytes) > 256 * 256 * 4 and int(large_bytes) == 0
    assert given not in (without, large) and "(null)" not in (without, given, large)


def test_a_sum_in_parts_repeats_exactly():
    a, b = np.random.default_rng(0).standard_normal((2, 24, 65544), np.float32)
    source, sizes = GEMM.read_text().replace("out bf16", "out f32"), ["--aligned", "-DM=24", "-DN=24", "-DK=65544"]
    assert "cooperative" in heddle(GEMM, *sizes, "--emit=schedule").stdout
    results = [
        run(source, *sizes, "--on=emu", f"--max-units={units}", env={"HEDDLE_EMU_SEED": str(units)}, A=a, B=b)["C"]
        for units in (1, 3)
    ]
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], run(source, "--on=ref", A=a, B=b)["C"], atol=0.02)


def test_futures_leave_the_tilings_alone(folder):
    plain = GEMM.read_text()
    (folder / "k.tile").write_text(plain.replace("A[m, k] @", "await (async (A[m, k] * 2)) @"))
    (folder / "plain.tile").write_text(plain.replace("A[m, k] @", "(A[m, k] * 2) @"))
    plans = [
        json.loads(heddle(name, "--aligned", "-DN=4096", "--emit=json").stdout) for name in ("k.tile", "plain.tile")
    ]
    widths = [[term["width"] for term in plan["plans"][0]["terms"] if "width" in term] for plan in plans]
    assert widths[0] and sorted(widths[0]) == sorted(widths[1])
