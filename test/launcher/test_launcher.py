"""The generated launcher, from C, C++ and Python, against the emulator's drivers."""

import ctypes
import json
import os
import re
import sys
from pathlib import Path

import jsonschema
import pytest

from harness import EMULATOR, ROOT, TORCH_PYTHON, assert_golden, completed, execute, heddle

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


def play(built, gpu, scenario, language="c", **env):
    driver = "hip" if gpu.startswith("gfx") else "cuda"
    return execute(built / language, driver, scenario, env=emulating(gpu) | env).splitlines()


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
        "Y is written, but overlaps X",
        "Y is written, but overlaps itself",
        "success",
    ]


def test_a_gpu_that_no_target_fits(built, folder):
    said = execute(built / "c", "none", "refusals", env=emulating("gfx950")).splitlines()
    assert said[-1].endswith("compiled for (sm_80, sm_90a, gfx942) fits this GPU; rebuild it with -t gfx950")


def test_a_launcher_for_one_blackwell_names_the_target_for_another(twice):
    heddle(twice, "-tsm_100a", "--name=k", "-ok.c", "-ok.h")
    Path("main.c").write_text('#include "k.h"\n#include <stdio.h>\nint main(void) { puts(k_error(k_load())); }')
    execute("cc", "main.c", "k.c", *LIBRARIES)
    for gpu in ("sm_103a", "sm_121a"):
        said = execute("./a.out", env=emulating(gpu))
        assert said == f"no target that k was compiled for (sm_100a) fits this GPU; rebuild it with -t {gpu}\n"


@pytest.mark.parametrize("gpus", ["sm_90a,sm_89", "gfx942,gfx942"])
def test_a_second_device(built, folder, gpus):
    play(built, gpus, "devices")
    second, first, again = (dispatch["threads"] for dispatch in dispatches()[1::2])
    assert second == again and (first != second) == gpus.startswith("sm")


def test_a_context_at_the_address_of_one_that_was_destroyed(built, folder):
    play(built, "sm_90a", "contexts")
    assert len(dispatches()) == 2


def test_on_amd_a_launch_takes_only_the_blocks_that_fit_and_names_its_assertion(built, folder):
    said = play(built, "gfx942", "cooperative")
    assert said[:2] == ["success", "2 nodes"] and re.fullmatch(
        r"the assertion at kernels.tile:\d+ .* negative", said[2]
    )
    assert (dispatches()[0]["threads"], dispatches()[0]["blocks"]) == (512, 3 * 4)


def test_an_older_rocm_cannot_capture_a_cooperative_launch(built, folder):
    said = play(built, "gfx942", "cooperative", HEDDLE_EMU_DRIVER="6.3")
    assert "needs ROCm 6.4" in said[0] and said[1] == "0 nodes"


def test_a_small_tensor_with_gaps_on_blackwell(folder):
    Path("k.tile").write_text("""kernel k(A: strided f16[M, K], B: f16[K, N], C: out f32[M, N]) {
        grid m in tiles(M, 128), n in tiles(N, 64) {
            var sum = zeros((m, n), f32); for k in tiles(K, 64) { sum += A[m, k] @ B[k, n]; } C[m, n] = sum; } }""")
    heddle("k.tile", "-tsm_100a", "--aligned", "-ok.c", "-ok.h")
    Path("main.c").write_text("""
        #include "k.h"
        int cuMemAllocHost_v2(void *, size_t);
        int main(void) {
            uint16_t *ones;
            float *c;
            if (k_load() || cuMemAllocHost_v2(&ones, 1 << 16) || cuMemAllocHost_v2(&c, 1 << 16)) return 1;
            for (int i = 0; i < 1 << 15; i++) ones[i] = 0x3c00;
            return k_launch(NULL, &(k_args){ones, {128}, ones, c, 100, 64, 64}) || c[99 * 64] != 64;
        }
    """)
    execute("cc", "main.c", "k.c", f"-L{EMULATOR}", "-lcuda", *LIBRARIES)
    execute("./a.out", env=emulating("sm_100a") | {"HEDDLE_EMU_FORMS": "forms"})
    assert "cp.async.bulk.tensor" in Path("forms").read_text()


@pytest.mark.parametrize(("gpu", "version"), [("sm_89", "11.8"), ("gfx942", "5.7")])
def test_a_driver_that_is_too_old(built, folder, gpu, version):
    said = execute(built / "c", "none", "refusals", env=emulating(gpu) | {"HEDDLE_EMU_DRIVER": version})
    assert said.endswith("needs CUDA 12.0 or ROCm 6.0\n")


def test_a_driver_that_is_too_old_for_the_code(twice):
    env = emulating("sm_120a") | {"HEDDLE_EMU_DRIVER": "12.4"}
    assert "too old for this kernel" in heddle("check", twice, "--on=gpu", "N=3", status=1, env=env).stderr


@pytest.mark.parametrize(("gpu", "version"), [("sm_90a", "12.0"), ("gfx942", "6.0")])
def test_the_oldest_drivers(built, folder, gpu, version):
    assert len(play(built, gpu, "products", HEDDLE_EMU_DRIVER=version)) == 6


def test_a_requirement_of_the_library_in_a_run_time_loop(folder):
    Path("k.tile").write_text("""import attention;
        kernel k(Q: f16[1, H, 16, 16], V: f16[1, G, 16, 16], O: out f16[1, H, 16, 16], layers: i32) {
            for _ in 0..layers { attention.forward(Q, V, V, O, scale = 1); } }""")
    heddle("k.tile", "-tgfx942", "-ok.c", "-ok.h")
    Path("main.c").write_text("""
        #include "k.h"
        #include <stdio.h>
        int main(void) {
            k_args args = {(void *)0x10000, (void *)0x20000, (void *)0x30000, .layers = 2, .H = 3, .G = 2};
            puts(k_error(k_launch(NULL, &args)));
            args.layers = 0;
            return !k_entry(&args);
        }
    """)
    execute("cc", "main.c", "k.c", *LIBRARIES)
    assert execute("./a.out", env=emulating("gfx942")).startswith("the requirement at k.tile:3 failed: the number")


@pytest.mark.parametrize(("status", "cause"), [(34, "stub"), (100, "no GPU"), (802, "not ready"), (803, "differ")])
def test_why_cuda_does_not_start(built, idle_driver, status, cause):
    said = execute(built / "c", "none", "refusals", env=idle_driver | {"IDLE_INIT": str(status)})
    assert cause in said.splitlines()[-1]


def test_the_copy_of_hip_that_is_loaded_is_the_one_used(built, folder):
    """The program has loaded one under a versioned name, while the plain name would find another."""
    image = (EMULATOR / "libamdhip64.so").read_bytes()
    Path("libamdhip64.so.7").write_bytes(image.replace(b"libamdhip64.so\0", b"libamdhip64.xx\0"))
    script = """if True:
        import ctypes, sys
        hip, launcher = ctypes.CDLL("libamdhip64.so.7"), ctypes.CDLL(sys.argv[1])
        launcher.hd_driver_of_scale.restype = ctypes.c_size_t
        assert launcher.scale_load() == 0 and launcher.hd_driver_of_scale(1) == hip._handle
    """
    env = emulating("gfx942") | {"LD_LIBRARY_PATH": f"{folder}:{EMULATOR}"}
    execute(sys.executable, "-c", script, built / "libkernels.so", env=env)


def can_open(library):
    try:
        return bool(ctypes.CDLL(library))
    except OSError:
        return False


@pytest.mark.skipif(can_open("libcuda.so.1") or can_open("libamdhip64.so"), reason="a driver is installed")
def test_a_missing_driver(built):
    said = execute(built / "c", "none", "refusals", env={"LD_LIBRARY_PATH": ""}).splitlines()
    assert "the size N is negative" in said and "cannot open the GPU's driver (libcuda.so.1" in said[-1]


@pytest.mark.parametrize("gpus", ["sm_90a,sm_80", "gfx942,gfx942"])
def test_the_python_wrapper(built, folder, gpus):
    execute(sys.executable, HERE / "wrapper_scenario.py", env=emulating(gpus) | {"PYTHONPATH": str(built)}, cwd=built)
    assert len(dispatches()) > 10


def test_the_python_wrapper_with_pytorch(built, folder):
    env = emulating("sm_90a") | {"PYTHONPATH": str(built), "PYTHONDONTWRITEBYTECODE": ""}
    execute(TORCH_PYTHON, HERE / "torch_scenario.py", env=env, cwd=built)


def test_the_python_wrapper_wants_the_element_type_of_the_device_at_hand(folder):
    Path("k.tile").write_text("""const T = pick();
        kernel k(Y: out T[N]) { grid i in 0..N { Y[i] = 1; } }
        fn pick() { if target.vendor == "amd" { return i32; } else { return f32; } }""")
    heddle("k.tile", "-tsm_80,gfx942", "-ok.c", "-ok.py")
    execute("cc", "-shared", "-fPIC", "k.c", "-o", "libk.so", *LIBRARIES)
    script = """if True:
        import k
        class Empty: __cuda_array_interface__ = {"typestr": "<f4", "shape": (0,), "data": (0, False)}
        try: k.k(Empty())
        except TypeError as error: print(error)
    """
    said = [execute(sys.executable, "-c", script, env=emulating(gpu)) for gpu in ("sm_80", "gfx942")]
    assert said == ["", "Y must hold i32, not f32\n"]


def test_the_python_wrapper_refuses_a_stale_library(twice):
    def imported(*flags):
        heddle(twice, *flags, "-otwice.py")
        return completed([sys.executable, "-Bc", "import twice"], dict(os.environ)).stderr

    heddle(twice, "-tsm_80", "-DW=64", "-DN=5", "-otwice.c")
    execute("cc", "-shared", "-fPIC", "twice.c", "-o", "libtwice.so", *LIBRARIES)
    assert imported("-DN=5", "-DW=64") == ""
    for flags in ["-DN=5"], ["-DW=64", "-DN=6"], ["-DW=64", "-DN=5", "--name=other"]:
        assert "libtwice.so is stale" in imported(*flags)
    twice.write_text(twice.read_text().replace("+", "*"))
    assert "libtwice.so is stale" in imported("-DN=5", "-DW=64")


def test_the_python_wrapper_has_sound_types(built):
    execute(sys.executable, "-m", "mypy", "--strict", "--cache-dir", built / "cache", "kernels.py", cwd=built)


def test_plans_follow_their_schema(built):
    document = json.loads((built / "kernels.json").read_text())
    jsonschema.validate(document, json.loads((ROOT / "docs/plan.schema.json").read_text()))
    assert len(document["plans"]) == 12
    assert any(check["message"].endswith("\\ façade") for check in document["plans"][0]["checks"])


def test_a_file_name_that_is_not_utf_8(twice):
    name = twice.rename(os.fsdecode(b'caf\xe9 ".tile'))
    assert json.loads(heddle(name, "--emit=json").stdout)["source"] == 'caf\ufffd ".tile'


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
