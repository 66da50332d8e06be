"""The generated launcher, from C, C++ and Python, against the emulator's drivers."""

import ctypes
import json
import os
import re
import sys
from pathlib import Path

import jsonschema
import pytest

from harness import EMULATOR, ROOT, assert_golden, execute, heddle

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
C99, CXX = ["cc", "-std=c99", *STRICT], ["c++", "-x", "c++", "-std=c++11", *STRICT]
LIBRARIES = ["-ldl", "-lpthread"]
# sm_89 is not compiled for, and so runs sm_80's code.
GPUS = ["sm_89", "sm_90a", "gfx942"]

pytestmark = pytest.mark.xdist_group("launcher")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    where = tmp_path_factory.mktemp("launcher")
    outputs = (f"-o{where}/kernels.{kind}" for kind in ("c", "h", "py", "json"))
    heddle(HERE / "kernels.tile", "-t", "sm_80,sm_90a,gfx942", *outputs)
    execute(*C99, "-O1", "-c", "-fPIC", "-fvisibility=hidden", "kernels.c", cwd=where)
    execute("cc", "-shared", "kernels.o", "-o", "libkernels.so", *LIBRARIES, cwd=where)
    execute(*C99, "-I.", HERE / "scenarios.c", "kernels.o", "-o", "c", *LIBRARIES, cwd=where)
    execute(*CXX, "-I.", HERE / "scenarios.c", "kernels.c", "-o", "c++", *LIBRARIES, cwd=where)
    return where


def emulating(gpu):
    return {"LD_LIBRARY_PATH": str(EMULATOR), "HEDDLE_EMU_TARGET": gpu, "HEDDLE_EMU_STATS": os.path.abspath("stats")}


def play(built, gpu, scenario, language="c"):
    driver = "hip" if gpu.startswith("gfx") else "cuda"
    return execute(built / language, driver, scenario, env=emulating(gpu)).split()


def dispatches():
    return [json.loads(line) for line in Path("stats").read_text().splitlines()]


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("gpu", GPUS)
def test_strided_and_unaligned_views(built, folder, gpu, language):
    entries = play(built, gpu, "views", language)
    assert entries == [dispatch["entry"] for dispatch in dispatches()] == ["scale_fast"] + 2 * ["scale_general"]


@pytest.mark.parametrize("gpu", GPUS)
def test_threads_and_streams(built, folder, gpu):
    play(built, gpu, "threads")
    assert len(dispatches()) == 6


@pytest.mark.parametrize("gpu", GPUS)
def test_products_of_aligned_unaligned_and_empty_tensors(built, folder, gpu):
    assert play(built, gpu, "products")[:4] == 2 * ["gemm_fast"] + 2 * ["gemm_general"]
    whole, capped, *rest = dispatches()
    assert len(rest) == 3  # With no rows there is nothing to launch.
    if gpu == "sm_90a":
        assert capped["blocks"] < whole["blocks"]


@pytest.mark.parametrize("gpu", GPUS)
def test_a_captured_graph_replays_with_one_dispatch_each_time(built, folder, gpu):
    play(built, gpu, "graph")
    assert len(dispatches()) == 3


def test_refusals_name_their_cause(built, folder):
    said = execute(built / "c", "none", "refusals", env=emulating("sm_90a")).splitlines()
    assert said == [
        "args is a null pointer",
        'the requirement at kernels.tile:4 failed: a "zero" factor??/ */ is 100% \\ façade',
        "the size N is negative",
        "stride 0 of Y is negative",
        "X is not aligned to its elements, which take 4 bytes",
        "Y is a null pointer",
        "the grid at kernels.tile:5 has 2^31 iterations or more",
        "success",
    ]


def test_a_gpu_that_no_target_fits(built, folder):
    said = execute(built / "c", "none", "refusals", env=emulating("gfx950")).splitlines()
    assert said[-1] == "no target that scale was compiled for (sm_80, sm_90a, gfx942) fits this GPU"


def can_open(library):
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


@pytest.mark.skipif(can_open("libcuda.so.1") or can_open("libamdhip64.so"), reason="a driver is installed")
def test_a_missing_driver(built):
    said = execute(built / "c", "none", "refusals", env={"LD_LIBRARY_PATH": ""}).splitlines()
    assert "the size N is negative" in said and "cannot open the GPU's driver (libcuda.so.1" in said[-1]


@pytest.mark.parametrize("gpu", ["sm_90a", "gfx942"])
def test_the_python_wrapper(built, folder, gpu):
    execute(sys.executable, HERE / "wrapper_scenario.py", env=emulating(gpu) | {"PYTHONPATH": str(built)}, cwd=built)
    assert len(dispatches()) == 4


def test_the_python_wrapper_has_sound_types(built):
    execute(sys.executable, "-m", "mypy", "--strict", "--cache-dir", built / "cache", "kernels.py", cwd=built)


def test_plans_follow_their_schema(built):
    document = json.loads((built / "kernels.json").read_text())
    jsonschema.validate(document, json.loads((ROOT / "docs/plan.schema.json").read_text()))
    assert len(document["plans"]) == 9
    assert any(check["message"].endswith("\\ façade") for check in document["plans"][0]["checks"])


@pytest.mark.parametrize("kind", ["h", "json"])
def test_golden_outputs(kind):
    text = heddle(HERE / "scheduled.ir", f"--emit={kind}").stdout
    assert_golden(text, ROOT / f"test/golden/scheduled.{kind}")


AWKWARD_KERNELS = ["WARP_SZ", "A7", "_", "inlined_at", "vprintf", "twin_fast", "hd", "hd_load"]


def test_reserved_names_still_give_a_launcher(folder):
    Path("names.tile").write_text(
        """
        kernel lambda(int: f32[I], class: strided f32[I, I], workspace: out f32[I], class_strides: i32,
                      int_: i32, stream: f32, NULL: bool, __x86_64__: i8, args: u64) {
            grid i in tiles(I, 32) { workspace[i] = int[i] + class[0, i]; }
        }
        kernel len(None: out i32[1]) { grid i in 0..1 { None[i] = 1; } }
        kernel twin(Y: out i32[N]) { grid i in tiles(N, 512) { Y[i] = 1; } }
    """
        + "".join(f"kernel {name}(reg: out i32[1]) {{ grid i in 0..1 {{ reg[i] = 1; }} }}" for name in AWKWARD_KERNELS)
    )
    entries = re.findall(r"\.entry (\w+)", heddle("names.tile", "--emit=ptx").stdout)
    plans = json.loads(heddle("names.tile", "--emit=json").stdout)["plans"]
    assert entries == [entry["name"] for plan in plans for entry in plan["entries"]]
    heddle("names.tile", "-tsm_80,gfx942", "-onames.c", "-onames.h", "-onames.py")
    Path("main.c").write_text("""
        #include <complex.h>
        #include "names.h"
        lambda_args a = {.int__ = 0, .class_ = 0, .workspace_ = 0, .class_strides = 1, .int_ = 2, .I_ = 3};
    """)
    execute("cc", "-shared", "-fPIC", *STRICT, "main.c", "names.c", "-o", "libnames.so", *LIBRARIES)
    execute(*CXX, "-fsyntax-only", "names.c")
    script = "import inspect, names; print(*inspect.signature(names.lambda_).parameters, names.len.__name__)"
    assert execute(sys.executable, "-c", script).startswith("int class_ workspace class_strides int_ stream_ NULL")


def test_builds_of_one_kernel_link_together_and_keep_their_conditions(twice):
    heddle(twice, "-tsm_80", "--name=fixed", "-DN=64", "-ofixed.c", "-ofixed.h")
    heddle(twice, "-tsm_80", "--name=aligned", "--aligned", "-oaligned.c", "-oaligned.h")
    Path("main.c").write_text("""
        #include "aligned.h"
        #include "fixed.h"
        #include <stdio.h>
        int main(void) {
            void *at = (void *)256, *odd = (void *)260;
            for (int n = 0; n <= 128; n += 64) printf("%d ", !!fixed_entry(&(fixed_args){at, at, n}));
            puts(aligned_error(aligned_launch(NULL, &(aligned_args){at, odd, 64})));
        }
    """)
    execute("cc", "main.c", "fixed.c", "aligned.c", *LIBRARIES)
    said = execute("./a.out")
    assert said == "1 1 0 the kernel was compiled with --aligned, and needs that Y starts at a multiple of 16 bytes\n"
