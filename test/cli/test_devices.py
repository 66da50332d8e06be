"""`run` and `check`, on the emulator and on a driver that does nothing."""

import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import EMULATOR, HEDDLE, ROOT, heddle, run

EMULATOR_AS_DRIVER = {"LD_LIBRARY_PATH": str(EMULATOR)}
PROGRAMS = ROOT / "test/accept/programs"


def test_run_says_where_it_runs(twice, idle_driver):
    np.save("x.npy", np.arange(4.0))
    assert (
        "on the emulator (sm_80)"
        in heddle("run", twice, "-tsm_80", "X=x.npy", env=idle_driver | {"IDLE_MAJOR": "7"}).stderr
    )
    assert np.load("Y.npy").tolist() == [0, 2, 4, 6]
    assert "on an idle GPU (sm_90a)" in heddle("run", twice, "X=x.npy", env=idle_driver).stderr


def test_a_gpu_gets_binaries_for_the_target_that_suits_it(twice):
    for target in ("sm_86", "gfx950"):
        env = EMULATOR_AS_DRIVER | {"HEDDLE_EMU_TARGET": target}
        assert run(twice, "--on=gpu", env=env, X=np.arange(3.0))["Y"].tolist() == [0, 2, 4]
    assert "fits this GPU" in heddle("run", twice, "--on=gpu", "-tgfx942", "N=1", status=1, env=env).stderr


@pytest.mark.parametrize("gpus", ["sm_90a,sm_86", "gfx942,gfx950"])
def test_run_on_a_second_gpu(twice, gpus):
    env, second = EMULATOR_AS_DRIVER | {"HEDDLE_EMU_TARGET": gpus}, gpus.split(",")[1]
    assert run(twice, "--on=gpu:1", env=env, X=np.arange(3.0))["Y"].tolist() == [0, 2, 4]
    assert second in heddle("check", twice, "--on=gpu:1", "N=3", env=env).stdout
    assert "invalid device" in heddle("check", twice, "--on=gpu:2", "N=3", status=1, env=env).stderr


def test_check_covers_each_target(twice):
    said = heddle("check", twice, "--on=emu", "-t", "sm_80,gfx942", "--seeds=2", "N=1000").stdout
    assert said.count("2 seeds: matches the reference\n  Y: largest error 0,") == 2


def test_check_makes_up_offsets_that_do_not_race(folder):
    Path("k.tile").write_text("""kernel k(at: i32[G + 1], X: f32[G], Y: out f32[N]) {
        grid g in 0..G, i in tiles(at[g]..at[g + 1], 32) { Y[i] = full((i,), X[g]); } }""")
    assert "matches" in heddle("check", "k.tile", "--on=emu", "G=9", "N=500").stdout


def test_check_finds_a_kernel_that_did_nothing(twice, idle_driver):
    done = heddle("check", twice, "--on=gpu", "N=100", status=1, env=idle_driver)
    assert "100 of the 100 elements of Y are wrong" in done.stderr and "does not match" in done.stdout


def test_check_reports_a_race(folder):
    Path("k.tile").write_text("kernel k(Y: inout f32[1], n: i32) { grid i in 0..n { Y[0] = Y[0] + 1; } }")
    said = heddle("check", "k.tile", "--on=emu", "n=8", status=1).stderr
    assert "race" in said and "HEDDLE_EMU_SEED=0 repeats" in said


def test_the_fast_entry_alone_takes_an_empty_tensor(folder):
    got = run(PROGRAMS / "gemm.tile", "--on=emu", "--aligned", A=np.ones((8, 0)), B=np.ones((0, 8)), C=np.ones((8, 8)))
    assert got["C"].shape == (8, 8) and not got["C"].any()


@pytest.mark.parametrize(("on", "label"), [("ref", b"interpreting ["), ("emu", b"emulating [")])
def test_a_long_run_shows_its_progress_on_a_terminal(folder, on, label):
    Path("k.tile").write_text("""kernel k(Y: out f32[N]) { grid i in tiles(N, 32) {
        var x = f32(index(i)); for j in 0..10000 { x = x * 0.5 + 1; } Y[i] = x; } }""")
    reader, writer = pty.openpty()
    with subprocess.Popen([HEDDLE, "run", "k.tile", f"--on={on}", "N=4000000"], stderr=writer) as process:
        os.close(writer)
        try:
            assert label in os.read(reader, 4096)
        finally:
            process.kill()


@pytest.mark.parametrize(("words", "blocks"), [((), 4), (("--max-units=2",), 2)])
def test_max_units_limits_a_persistent_launch(folder, words, blocks):
    sizes = "M=1024", "N=256", "K=64"
    heddle("check", PROGRAMS / "gemm.tile", "--on=emu", "--seeds=1", *words, *sizes, env={"HEDDLE_EMU_STATS": "stats"})
    assert json.loads(Path("stats").read_text())["blocks"] == blocks


def test_a_launch_that_does_not_end_meets_the_time_limit(folder):
    Path("k.tile").write_text("""kernel k(Y: out f32[32]) { grid i in tiles(32, 32) { var x = f32(index(i));
        for a in 0..1 << 30 { for b in 0..1 << 30 { x = x * 0.5 + 1; } } Y[i] = x; } }""")
    assert "the launch hung" in heddle("run", "k.tile", "--on=emu", "--time-limit=1", status=1).stderr
    assert not Path("Y.npy").exists()
