"""Outputs are whole or absent, the same everywhere, and come with depfiles."""

import ast
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from harness import HEDDLE, ROOT, execute, heddle


def files():
    return {str(path): path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def tool(script):
    path = Path("tool").resolve()
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def old(twice):
    """Outputs of an earlier compile, and the options that name them."""
    for name in ("x.ptx", "x.cubin"):
        Path(name).write_text("old")
    return [twice, "-o", "x.ptx", "-o", "x.cubin"]


def test_each_kind_of_output_is_what_it_says(twice):
    heddle(twice, *(f"-ox.{kind}" for kind in ("ptx", "cubin", "fatbin", "ll")))
    heddle(twice, "-tgfx942", *(f"-oy.{kind}" for kind in ("s", "hsaco", "ll")))
    made = files()
    assert b".target sm_90a" in made["x.ptx"] and b"nvptx64" in made["x.ll"]
    assert b"s_endpgm" in made["y.s"] and b"amdgcn" in made["y.ll"]
    assert made["x.cubin"][:4] == made["y.hsaco"][:4] == b"\x7fELF"
    assert made["y.hsaco"][16] == 3  # a shared object, and so linked
    assert made["x.fatbin"][:4] == b"\x50\xed\x55\xba"


def test_the_bytes_do_not_depend_on_the_folder_or_the_processors(folder):
    results = []
    for name, launcher in (("a", []), ("other földer", ["taskset", "-c", min(os.sched_getaffinity(0))])):
        where = folder / name
        where.mkdir()
        source = shutil.copy(ROOT / "test/launcher/kernels.tile", where)
        command = [*launcher, HEDDLE, source, "-k", "scale"]
        execute(*command, "-t", "sm_80,gfx942", *(f"-o{where}/k.{kind}" for kind in ("c", "h", "py", "json")))
        execute(*command, "-t", "sm_80,sm_90a", "-o", where / "k.fatbin")
        results.append({path.name: path.read_bytes() for path in where.iterdir()})
    assert results[0] == results[1]


BROKEN_TOOLS = {
    "kill -SEGV $$": "crashed: Segmentation fault",
    "echo \"ptxas fatal : Value 'sm_90a' is not defined for option 'gpu-name'\"; exit 255": "is too old for sm_90a",
    "echo 'fatal : Unsupported .version 8.7' >&2; exit 255": "is too old for sm_90a",
    "echo broken; exit 1": "could not assemble",
    "exit 0": "wrote nothing",
}


@pytest.mark.parametrize("script", BROKEN_TOOLS)
def test_a_broken_ptxas_changes_nothing(old, script):
    env = {"HEDDLE_PTXAS": tool(script)}
    before = files()
    assert BROKEN_TOOLS[script] in heddle(*old, status=1, env=env).stderr
    assert files() == before


def test_a_missing_tool_is_named(old, twice):
    before = files()
    assert "HEDDLE_PTXAS=/absent" in heddle(*old, status=1, env={"HEDDLE_PTXAS": "/absent"}).stderr
    assert (
        "HEDDLE_LLD=/absent" in heddle(twice, "-tgfx942", "-ox.hsaco", status=1, env={"HEDDLE_LLD": "/absent"}).stderr
    )
    assert files() == before
    heddle(twice, "-o", "x.ptx", env={"HEDDLE_PTXAS": "/absent"})


def test_what_ptxas_finds_is_told_in_the_authors_terms(twice):
    script = """
        echo "ptxas info    : (C7515) Potential Performance Loss: serialized in the function 'twice_fast'"
        echo "    8 bytes stack frame, 24 bytes spill stores, 24 bytes spill loads"
        echo cubin > /dev/fd/3"""
    said = heddle(twice, "--aligned", "--remarks", "-ox.cubin", env={"HEDDLE_PTXAS": tool(script)}).stderr
    assert "twice.tile:2:" in said and "warning: ptxas slowed" in said and "(C7515)" in said
    assert "remark: twice" in said and "spills 24 bytes" in said


def test_an_output_that_cannot_be_written_keeps_the_others_old(old):
    before = files()
    assert "cannot write 'absent/x.json'" in heddle(*old, "-o", "absent/x.json", status=1).stderr
    assert "No space left" in heddle(old[0], "--emit=ptx", "-o", "/dev/full", status=1).stderr
    assert files() == before


def test_a_disk_that_fills_leaves_no_trace(old):
    before = files()
    done = subprocess.run(
        ["sh", "-c", 'ulimit -f 1; exec "$@"', "sh", HEDDLE, old[0], "-ox.ptx"], capture_output=True, check=False
    )
    assert done.returncode == 1 and b"cannot write 'x.ptx'" in done.stderr
    assert files() == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_changes_nothing(old, number):
    env = {**os.environ, "HEDDLE_PTXAS": tool(f"kill -{int(number)} $PPID; sleep 2")}
    before = files()
    done = subprocess.run(
        [HEDDLE, *old],
        env=env,
        capture_output=True,
        check=False,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    assert done.returncode == -number and b"interrupted; no output was changed" in done.stderr
    assert files() == before


def test_a_crash_is_called_our_own_fault(old):
    env = {**os.environ, "HEDDLE_PTXAS": tool("kill -ABRT $PPID; sleep 2")}
    before = files()
    done = subprocess.run([HEDDLE, *old], env=env, capture_output=True, check=False)
    assert done.returncode == 70 and b"a fault in Heddle" in done.stderr
    assert files() == before


@pytest.mark.parametrize("words", ["--emit=ir -o widths.tile", "-o x.ptx -MF ./widths.tile"])
def test_an_import_is_never_overwritten(twice, words):
    Path("widths.tile").write_text("const W = 64;")
    twice.write_text("import widths;\n" + twice.read_text())
    before = files()
    assert "widths.tile' is imported by the program" in heddle(twice, *words.split(), status=2).stderr
    assert files() == before


def test_make_and_ninja_read_a_depfile_with_awkward_paths(twice):
    library = Path("bibliothèque #1 $x/widths.tile")
    library.parent.mkdir()
    library.write_text("const W = 64;")
    twice.write_text("import widths;\n" + twice.read_text().replace("(N, W)", "(N, widths.W)"))
    heddle(twice, "-I", library.parent, "-o", "x.ptx", "-o", "x.json", "-MD", "-MP")
    escaped = r"bibliothèque\ \#1\ $$x/widths.tile"
    assert Path("x.d").read_text() == f"x.ptx x.json: twice.tile {escaped}\n{escaped}:\n"

    Path("Makefile").write_text("x.ptx: ; @echo stale\ninclude x.d\n")
    Path("build.ninja").write_text("rule r\n  command = true\n  depfile = x.d\nbuild x.ptx x.json: r twice.tile\n")
    execute("ninja")
    assert "stale" not in execute("make", "x.ptx") and "no work" in execute("ninja", "-n")
    os.utime(library, (2**33, 2**33))
    assert "stale" in execute("make", "x.ptx") and "no work" not in execute("ninja", "-n")


@pytest.mark.parametrize(
    ("source", "output"),
    [("a;b.tile", "x.ll"), ("a|b.tile", "x.ll"), ("a=b.tile", "x.ll"), ("a\nb.tile", "x.ll"), ("a\\#b.tile", "x.ll")]
    + [("a.tile", f"x{c}y.ll") for c in ";%=\t"],
)
def test_a_path_that_make_would_misread_gets_no_depfile(twice, source, output):
    twice.rename(source)
    assert "a depfile cannot name" in heddle(f"./{source}", "-o", f"./{output}", "-MD", status=1).stderr
    assert os.listdir() == [source]


def test_tools_are_found_on_the_path_and_then_under_cuda_home(twice):
    for place in ("path", "home/bin", "chosen"):
        Path(place).mkdir(parents=True)
        Path(tool(f"echo {place} > /dev/fd/3")).rename(f"{place}/ptxas")

    def used(**env):
        heddle(twice, "--aligned", "-ox.cubin", env={"CUDA_HOME": "home", "HEDDLE_PTXAS": "", **env})
        return Path("x.cubin").read_text().strip()

    assert used(PATH="absent") == "home/bin"
    assert used(PATH="absent:path") == "path"
    assert used(PATH="path", HEDDLE_PTXAS="chosen/ptxas") == "chosen"


def test_an_old_linker_does_not_hide_one_of_the_right_version(twice):
    Path(tool("exit 1")).rename("ld.lld")
    if not shutil.which("ld.lld-22"):
        pytest.skip("the linker has no versioned name here")
    heddle(twice, "-tgfx942", "-ox.hsaco", env={"PATH": f".:{os.environ['PATH']}"})
    assert "could not link" in heddle(twice, "-tgfx942", "-ox.hsaco", status=1, env={"HEDDLE_LLD": "./ld.lld"}).stderr


def test_an_unwritable_folder_is_named(old):
    """Even root cannot make a file in /proc."""
    np.save("x.npy", np.ones(3))
    before = files()
    assert "cannot write '/proc/x.json'" in heddle(*old, "-o", "/proc/x.json", status=1).stderr
    assert "cannot make the folder 'x.ptx'" in heddle("run", old[0], "-ox.ptx/out", "X=x.npy", status=1).stderr
    assert files() == before


def test_a_failed_compile_keeps_the_old_outputs_and_depfile(old):
    old[0].write_text(old[0].read_text().replace("X[i] +", "X[i, i] +"))
    Path("x.d").write_text("old")
    before = files()
    heddle(*old, "-MD", status=1)
    assert files() == before


def test_awkward_text_stays_text_in_every_output(folder):
    message = '</text> & ]]> "quoted" */ \\ é'
    source = Path('a <b> & "c" é *.tile')
    source.write_text(f"""kernel k(X: f16[N, 64], Y: out f32[N, 64]) {{
        require N != 3, {json.dumps(message, ensure_ascii=False)};
        grid i in tiles(N, 64) {{ Y[i, :] = X[i, :] @ X[0..64, :]; /* <a> & \x01 */ }} }}""")
    heddle(source, "--aligned", "-ok.c", "-ok.h", "-ok.py", "-ok.json")
    heddle("explain", source, "-o", "k.svg")
    ElementTree.parse("k.svg")
    ast.parse(Path("k.py").read_text())
    execute("cc", "-fsyntax-only", "-Wall", "-Werror", "k.c", "k.h")
    checks = json.loads(Path("k.json").read_text())["plans"][0]["checks"]
    assert f"the requirement at {source}:2 failed: {message}" in [check["message"] for check in checks]


@pytest.mark.parametrize("targets", ["sm_90a", "sm_80,gfx942"])
def test_a_report_that_cannot_be_written_is_a_failure(twice, targets):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [HEDDLE, "check", twice, "--on=emu", "-t", targets, "N=1"], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 1 and b"cannot write to standard output" in done.stderr


def test_tools_run_under_a_parent_that_ignores_children(twice):
    subprocess.run(
        [HEDDLE, twice, "-ox.cubin"], check=True, preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    )
    assert Path("x.cubin").read_bytes()[:4] == b"\x7fELF"
