"""`heddle estimate`: what it prints, what data it makes, and how it fails. test/emu judges the clock itself."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import HEDDLE, ROOT, heddle

GEMM = ROOT / "samples/gemm.tile"
RAGGED = """kernel ragged(X: f32[R, N], lengths: i32[R], order: i32[R], weights: f32[R], Y: out f32[R]) {
    grid r in 0..R {
        var total = 0.0;
        for i in tiles(lengths[r], 256) { total += sum(X[order[r], i]); }
        Y[r] = total * weights[r];
    }
}"""


def estimates(*words, **settings):
    return [json.loads(line) for line in heddle("estimate", *words, "--json", **settings).stdout.splitlines()]


def test_json_has_an_object_for_each_target_and_combination(twice):
    found = estimates(twice, "-t", "sm_80,gfx942", "-DW=1", "--sweep", "W=1024,4096", f"N={1 << 20}")
    assert [(each["target"], each["constants"], each["blocks"]) for each in found] == [
        (target, {"W": width}, (1 << 20) // width) for target in ("sm_80", "gfx942") for width in (1024, 4096)
    ]
    for each in found:
        assert each["entry"] == "twice_fast" and each["gpu"].startswith(("A100", "MI300X")) and each["assembled"]
        assert (each["flops"], each["bytes"]) == (0, pytest.approx(8 << 20, rel=0.01))
        assert 0 < each["floor_seconds"] <= each["seconds"] and each["limit"].isalnum()


def test_the_report_is_labelled_and_names_the_lines_that_wait(folder):
    said = heddle("estimate", GEMM, "M=512", "N=512", "K=1024", "-o", "trace.json").stdout
    assert said.startswith("gemm_fast on H100 SXM (sm_90a), with cold caches: an estimate, not a timing\n")
    assert all(f"\n  {word}" in said for word in ("time", "floor", "bound by", "matrix", "memory"))
    assert "gemm.tile:13: acc += A[m, k] @ B[k, n];" in said and "error" in said
    trace = json.loads(Path("trace.json").read_text())
    assert any(event["ph"] == "X" for event in (trace["traceEvents"] if isinstance(trace, dict) else trace))


def test_a_line_is_found_in_a_file_of_any_name(twice):
    said = heddle("estimate", twice.rename("zwölf mal.tile"), "N=99999").stdout
    assert "zwölf mal.tile:3: grid i in tiles(N, W)" in said


def test_a_sweep_names_the_fastest_and_passes_over_a_failure(twice):
    done = heddle("estimate", twice, "--sweep", "W=32,0,4096", f"N={1 << 20}")
    rows = done.stdout.splitlines()
    assert "estimates, not timings" in rows[0] and rows[3].split() == ["failed", "-DW=0"]
    assert rows[5] == "fastest by estimate: -DW=4096" and "error" in done.stderr
    assert not heddle("estimate", twice, "--sweep", "W=0", "N=1", status=1).stdout


def test_a_mistake_is_told_once_and_json_names_what_it_lacks(twice):
    said = heddle("estimate", twice, "--json", "--sweep", "W=32,64", status=1).stderr
    assert said.count("the size N is missing") == 1 and "no estimate for sm_90a with -DW=64" in said


def test_only_tensors_that_steer_get_data(folder):
    Path("ragged.tile").write_text(RAGGED)
    np.save("order.npy", np.arange(64, dtype=np.int32))
    np.save("lengths.npy", np.full(64, 1 << 14, np.int32))
    [short] = estimates("ragged.tile", "R=64", "N=16384")
    [long] = estimates("ragged.tile", "N=16384", "order=order.npy", "lengths=lengths.npy")
    assert (short["made_up"], long["made_up"]) == (["lengths", "order"], [])
    assert long["bytes"] == pytest.approx(4 << 20, rel=0.01) and short["bytes"] < long["bytes"] / 100
    said = heddle("estimate", "ragged.tile", "N=16384", "order=order.npy").stdout
    assert "the values of lengths, which were made up" in said and "values of order" not in said


def test_gigabytes_of_tensors_take_no_memory(twice):
    """GNU time reports the largest process, in KiB."""
    words = ["time", "--format=%M", HEDDLE, "estimate", twice, "-DW=16384", f"N={1 << 29}"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert int(done.stderr.split()[-1]) < 1 << 20


def test_registers_and_spills_come_from_the_assembler(twice):
    Path("ptxas").write_text("""#!/bin/sh
        echo "    8 bytes stack frame, 24 bytes spill stores, 24 bytes spill loads"
        echo "ptxas info    : Used 99 registers"
        echo cubin > /dev/fd/3""")
    Path("ptxas").chmod(0o755)
    said = heddle("estimate", twice, "N=4096", env={"HEDDLE_PTXAS": "./ptxas"}).stdout
    assert "99 registers, and 24 bytes of spills" in said


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 1, "the size N is missing"),
        ("N=0", 1, "nothing to estimate"),
        ("N=1 -o trace.svg", 2, "FILE.json"),
        ("N=1 -o trace.json -t sm_80,sm_90a", 2, "one target"),
        ("N=1 -o nowhere/trace.json", 1, "nowhere/trace.json"),
        ("N=1 --on=gpu", 2, "does not apply"),
    ],
)
def test_refusals(twice, words, status, message):
    done = heddle("estimate", twice, *words.split(), status=status)
    assert message in done.stderr and not done.stdout
