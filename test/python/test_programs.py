"""Loading, compiling, the cache, tuning and reports."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import heddle
from harness import ROOT

PROGRAM = "import factor; kernel k(X: f32[N], Y: out f32[N]) { grid i in tiles(N, 64) { Y[i] = X[i] * factor.F; } }"
CALL = "import heddle, numpy; print(heddle.load('k.tile').k(numpy.ones(1, 'f4'))[0])"


@pytest.fixture
def cache(folder, monkeypatch):
    Path("k.tile").write_text(PROGRAM)
    Path("factor.tile").write_text("const F = 2;")
    monkeypatch.setenv("HEDDLE_CACHE", str(folder / "cache"))
    monkeypatch.setenv("HEDDLE_ON", "emu:sm_90a")
    return folder / "cache"


@pytest.fixture
def answer(cache, device):
    return lambda **options: heddle.load("k.tile", **options).k(torch.ones(1, device=device)).item()


def test_code_is_kept_until_anything_that_shapes_it_changes(cache, answer):
    assert answer() == 2
    (entry,) = cache.glob("*.code")
    inode = entry.stat().st_ino
    assert answer() == 2 and entry.stat().st_ino == inode
    Path("factor.tile").write_text("const F = 3;")
    assert answer() == 3 and answer(options=["--schedule=static"]) == 3 and answer(N=1) == 3
    assert len(list(cache.glob("*.code"))) == 4


def test_a_damaged_entry_is_rebuilt(cache, answer):
    answer()
    (entry,) = cache.glob("*.code")
    whole = entry.read_bytes()
    for damaged in b"", whole[: len(whole) // 2], whole[:-9] + b"x" + whole[-8:], bytes(len(whole)):
        entry.write_bytes(damaged)
        assert answer() == 2 and entry.read_bytes()[:8] == whole[:8] and entry.stat().st_size == len(whole)


def test_a_cache_that_cannot_be_written_only_warns(cache, answer):
    cache.write_text("a file")
    with pytest.warns(UserWarning, match="cannot write to its cache"):
        assert answer() == 2


def test_processes_share_the_xdg_cache_and_need_no_pytorch(cache, folder):
    env = os.environ | {"HEDDLE_CACHE": "", "XDG_CACHE_HOME": str(folder)}
    command = [sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {CALL}"]
    children = [subprocess.Popen(command, env=env, stdout=subprocess.PIPE) for _ in range(4)]
    assert [child.communicate()[0] for child in children] == [b"2.0\n"] * 4
    assert sorted(path.suffix for path in Path("heddle").iterdir()) == [".code", ".lock"]


def test_errors_are_the_compilers_diagnostics(cache):
    with pytest.raises(heddle.CompileError, match=r"<source>:1:10: error"):
        heddle.compile("kernel k(")
    kernel = heddle.compile("kernel k(Y: out f32[1]) {\n grid i in 0..1 { Y[i] = zeros((2, 3)); } }").k
    with pytest.raises(heddle.CompileError, match=r"(?s)<source>:2:\d+: error: .*zeros"):
        kernel()
    with pytest.raises(FileNotFoundError, match="absent.tile"):
        heddle.load("absent.tile")
    for options, message in [
        ({"NOWHERE": 1}, "NOWHERE"),
        ({"infer": "Q"}, "infer names Q"),
        ({"N": 1, "infer": "N"}, "N is given more than once"),
        ({"N": object()}, "the constant N must be"),
        ({"options": ["--nonsense"]}, "unknown option"),
        ({"tune": {"N": ()}}, "no values for N"),
    ]:
        with pytest.raises((heddle.CompileError, TypeError, ValueError), match=message):
            heddle.load("k.tile", **options)


def test_a_program_is_found_after_the_folder_changes(cache, monkeypatch):
    kernel = heddle.load("k.tile").k
    monkeypatch.chdir("/")
    assert kernel(np.ones(1, np.float32)) == 2


def test_tuning_skips_what_fails_spares_the_tensors_and_remembers(cache, device, monkeypatch):
    source = "const W = 1; kernel k(X: inout f32[N]) { grid i in tiles(N, W) { X[i] += 1; } }"
    monkeypatch.setenv("HEDDLE_ON", "ref")
    X = torch.zeros(1 << 16, device=device)
    for calls in 1, 2:
        kernel = heddle.compile(source, tune={"W": (4, 0, 1024)}).k
        kernel(X)
        assert X.eq(calls).all() and kernel.tuned == [{"W": "1024"}]
        monkeypatch.setattr(subprocess, "run", lambda *_, **__: pytest.fail("it estimated again"))


def test_reports():
    kernel = heddle.load(ROOT / "samples/gemm.tile", BK=32).gemm
    explanation = kernel.explain("sm_90a")
    assert "producer" in explanation and "<svg" in explanation._repr_html_() and "<svg" in kernel._repr_svg_()
    estimate = kernel.estimate("sm_80", M=256, N=256, K=128)
    assert estimate["flops"] == 2 * 256 * 256 * 128 and estimate["seconds"] > estimate["floor_seconds"] > 0
    with pytest.raises((ValueError, heddle.CompileError), match="K"):
        kernel.estimate("sm_80", M=256, N=256)
