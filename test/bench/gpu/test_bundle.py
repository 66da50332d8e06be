"""The GPU bundle, packed and unpacked as for another machine, rehearses on the emulator."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from bench.gpu.buffers import difference
from bench.gpu.contestants import with_stages
from bench.gpu.problems import problems
from bench.gpu.timings import figures
from harness import BUILD, ROOT, TORCH_PYTHON, completed, execute, make

pytestmark = pytest.mark.xdist_group("bundle")
FOR_EVER = "var v = 0.5; for a in 0..1 << 30 { for b in 0..1 << 30 { v = v * v + 0.1; } }"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    packed, unpacked = tmp_path_factory.mktemp("packed"), tmp_path_factory.mktemp("un packed")
    make("gpu-bundle", f"BUNDLE_FOLDER={packed}")
    assert (packed / "heddle-gpu-bundle.tar.gz").stat().st_size < 50 << 20
    execute("tar", "-xf", packed / "heddle-gpu-bundle.tar.gz", "-C", unpacked)
    shutil.rmtree(packed)
    return unpacked / "heddle-gpu-bundle"


@pytest.fixture
def plant(bundle):
    """Replaces a piece of one of the bundle's programs, for one test."""
    originals = {}

    def replace(name, old, new):
        text = originals.setdefault(name, (bundle / name).read_text())
        assert old in text
        (bundle / name).write_text(text.replace(old, new))

    yield replace
    for name, text in originals.items():
        (bundle / name).write_text(text)


def rehearse(bundle, *words, status=0, target="sm_90a", **env):
    tools = [Path.cwd(), *Path(np.__file__).parents[1].glob("nvidia/*/bin")]  # nvdisasm comes in a wheel
    env |= {
        "PYTHON": env.get("PYTHON", sys.executable),
        "PYTHONPATH": "",
        "PEERS": "absent",
        "PATH": ":".join(map(str, [*tools, os.environ["PATH"]])),
    }
    env |= {"CUDA_HOME": os.environ.get("CUDA_HOME", str(BUILD / "cuda"))}
    done = completed([bundle / "run", *words, f"--rehearse={target}", "-o", "my results"], os.environ | env)
    assert done.returncode == status, done.stdout + done.stderr
    assert Path("my results/report.txt").read_text().endswith(done.stdout)
    return done.stdout


def saved(name):
    return [json.loads(line) for line in Path("my results", name).read_text().splitlines()]


def evidence(name):
    with zipfile.ZipFile("my results/evidence.zip") as archive:
        archive.extractall("evidence")
    return Path("evidence", name)


def test_each_case_runs_on_the_whole_gpu_and_on_two_units_three_times(bundle, folder):
    said = rehearse(bundle, "check", "vector_add", "lin_attn", target="gfx942", HEDDLE_EMU_STATS=f"{folder}/stats")
    assert "3 of 3 cases are right" in said and not Path("my results/evidence.zip").exists()
    runs = [(run["case"], run["options"], run["failure"]) for run in saved("checks.jsonl") if "lin" in run["case"]]
    assert runs == [("workloads.lin_attn-2x192", [], None), ("workloads.lin_attn-2x192", ["--max-units=2"], None)]
    assert Path("stats").read_text().count('"lin_attn_fast"') == 6


def test_a_hang_and_a_wrong_answer_are_reported_with_their_evidence(bundle, folder, plant):
    plant("samples/vector_add.tile", "X[i] + Y[i]", "X[i] - Y[i]")
    plant("test/workloads/programs/gemv.tile", "        var acc", f"{FOR_EVER} if v > 1 {{ print(v); }} var acc")
    Path("compute-sanitizer").write_text('#!/bin/sh\necho "$@"\necho "========= ERROR SUMMARY: 0 errors"\n')
    Path("compute-sanitizer").chmod(0o755)
    said = rehearse(bundle, "check", "gemv", "vector_add", "--time-limit=1", status=1)
    assert "FAILED workloads.gemv-24x1536: heddle: error: the launch hung" in said
    assert "FAILED samples.vector_add-5000: wrong answer in launch 1: Z:" in said
    assert "1 of 3 cases are right" in said and "2 failed" in said

    hang, wrong = evidence("workloads.gemv-24x1536"), evidence("samples.vector_add-5000")
    for kept, symptom in ((hang, "hung"), (wrong, "wrong answer")):
        assert symptom in (kept / "failure.txt").read_text()
        assert ".entry" in (kept / "kernel.ptx").read_text() and "EXIT" in (kept / "kernel.sass").read_text()
        assert "--tool racecheck" in (kept / "racecheck.txt").read_text()
        findings = dict(line.split(maxsplit=1) for line in (kept / "findings.txt").read_text().splitlines()[1:])
        assert all(symptom in findings[f"--schedule={each}"] for each in ("static", "temporal", "spatial"))
        assert findings["memcheck"] == "ERROR SUMMARY: 0 errors"
    x, y, got, wanted = (np.load(wrong / f"{name}.npy") for name in ("X", "Y", "got-3-Z", "wanted-Z"))
    assert np.array_equal(got, x - y) and np.allclose(wanted, x + y)

    env = {"PATH": f"{bundle}/build:{os.environ['PATH']}", "LD_LIBRARY_PATH": f"{bundle}/build/emu"}
    execute("sh", "command.sh", cwd=wrong, env=env)
    assert np.array_equal(np.load(wrong / "out/1/Z.npy"), got)


def test_a_command_that_runs_out_of_time_says_what_is_left(bundle, folder):
    said = rehearse(bundle, "check", "fft", "gru", "--seconds=0.001", status=3)
    assert "The rest is: run check gru fft" in said


def test_a_contest_goes_on_without_one_who_hangs_and_marks_one_who_is_wrong(bundle, folder, plant):
    faults = f"if W < 4096 {{ {FOR_EVER} Y[i] = X[i] * v; }} else {{ Y[i] = X[i] * (W / 4096); }}"
    plant("test/bench/gpu/copy.tile", "Y[i] = X[i];", faults)
    said = rehearse(bundle, "time", "copy", "--time-limit=2", status=1)
    assert "FAILED Heddle W=2048: the launch hung" in said and "FAILED Heddle W=8192: wrong answer" in said
    rows = saved("timings.jsonl")
    assert [(row["maker"], row["constants"], "failure" in row) for row in rows] == [
        ("driver", {}, False),
        ("Heddle", {}, False),
        ("Heddle", {"W": 2048}, True),
        ("Heddle", {"W": 8192}, True),
    ]
    assert not any("seconds" in row for row in rows), "the emulator's time is no timing"
    plain = {"gpu": "the emulator", "target": "sm_90a", "units": 4, "kernel": "test/bench/gpu/copy.tile"}
    assert rows[1].items() >= plain.items() and rows[1].keys() >= {"sizes", "clock_mhz", "version", "rounds"}
    assert "-DW=2048" in (evidence("time.copy.W=2048") / "command.sh").read_text()
    assert (evidence("time.copy.W=8192") / "kernel.sass").exists()


def test_the_package_and_its_tests_run_from_the_bundle(bundle, folder):
    said = rehearse(bundle, "python", "arrays", PYTHON=TORCH_PYTHON, PYTHONDONTWRITEBYTECODE="")
    assert " passed in " in said and "test_dlpack PASSED" in Path("my results/python-arrays.txt").read_text()


def test_a_kept_timing_is_rebuilt_and_estimated(folder):
    """These lines are made up. Only the first two can be estimated, and fewer stages must be slower."""
    problem = {"problem": "auto_gemm-1024x1024x1024", "target": "sm_90a", "sizes": dict.fromkeys("MNK", 1024)}
    ours = problem | {"maker": "Heddle", "kernel": "test/workloads/programs/auto_gemm.tile", "label": ""}
    lines = [ours | {"constants": {"stages": stages}, "seconds": 1e-5} for stages in (2, 4)]
    lines += [ours | {"failure": "hung"}, problem | {"maker": "PyTorch", "seconds": 1e-5}]
    Path("timings.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    said = execute(sys.executable, "-m", "bench.gpu.kept", "timings.jsonl", env={"PYTHONPATH": str(ROOT / "test")})
    shallow, deep, summary = said.splitlines()
    assert float(shallow.split()[3]) > float(deep.split()[3]) and summary.startswith("2 of 3 timings were estimated")


def test_rates_spreads_and_ratios():
    result = {"seconds": 1e-3, "rounds": [0.99e-3, 1e-3, 1.02e-3]}
    line = figures(problems(False)["copy"], result, {"seconds": 0.8e-3})
    assert " ".join(line.split()) == "1000.0 us 3.0% spread 2147 GB/s 1.25 x Heddle's time"


def test_stages_join_a_grids_own_hints():
    assert with_stages("  grid i in tiles(N, 4) {", 3) == "  grid i in tiles(N, 4) with (stages = 3) {"
    assert with_stages("grid i in 0..N\n with (warps = 8) {", 2) == "grid i in 0..N\n with (warps = 8, stages = 2) {"


@pytest.mark.parametrize(
    ("got", "wanted", "agree"),
    [
        ([1.01, np.nan, np.inf], [1, np.nan, np.inf], True),
        ([1, np.nan], [1, 1], False),
        ([1, 5], [1, np.inf], False),
        ([1, 0], [1, 1], False),
        ([0, 0], [0, 0], False),
    ],
)
def test_the_comparison_of_contestants(got, wanted, agree):
    assert (difference(np.array(got), np.array(wanted), np.dtype(np.float32)) is None) == agree
