"""What ROCm and the GPUs ask of a module, beyond what the emulator needs to run it."""

import re
from pathlib import Path

import pytest

from harness import heddle


def compiled(source, target, kind):
    Path("k.tile").write_text(source)
    return heddle("k.tile", "-t", target, f"--emit={kind}").stdout


def test_code_objects_are_of_version_5(twice):
    assert ".amdhsa_code_object_version 5" in heddle(twice, "-t", "gfx942", "--emit=s").stdout


@pytest.mark.parametrize(("target", "instruction"), [("gfx90a", "atomic_cmpswap"), ("gfx942", "atomic_add_f32")])
def test_float_atomics_work_on_fine_grained_memory(target, instruction, folder):
    source = "kernel k(X: f32[N], Y: inout f32[1]) { grid i in 0..N { atomic_add(Y[0], X[i]); } }"
    assert set(re.findall(r"global_(atomic_\w+)", compiled(source, target, "s"))) == {instruction}


def test_every_wave_drains_its_stores_before_a_barrier_between_grids(folder):
    grids = "grid i in tiles(N, 1024) { Y[i] = 1; } grid i in tiles(N, 1024) { Z[i] = Y[N - 1 - index(i)]; }"
    text = compiled(f"kernel k(Y: out f32[N], Z: out f32[N]) {{ {grids} }}", "gfx942", "s")
    before, after = text.split("buffer_wbl2")[:2]
    assert "vmcnt(0)" in before.rpartition("_store_")[2].rpartition("s_barrier")[0]
    assert "vmcnt(0)" in after.partition("_atomic_")[0]


def test_printed_text_survives_the_list_of_formats(folder):
    Path("k.tile").write_text(r'kernel k(n: i32) { grid _ in 0..1 { print("a\\n: 5% é", n, "%d\\72", n > 0); } }')
    lines = [heddle("run", "k.tile", *on, "-o", "out", "n=3").stdout for on in (["--on=ref"], ["--on=emu", "-tgfx942"])]
    assert "5% é" in lines[0] and lines[0] == lines[1]
