"""Code objects: what stock tools make of the LLVM IR, and what the launcher does with them."""

import json
import re
import sys
from pathlib import Path

import pytest

from accept.case import PROGRAMS
from harness import EMULATOR, ROOT, execute, heddle

ARGUMENT_BYTES = {"u64": 8, "i64": 8, "i32": 4, "f32": 4}


def kernels_in(code_object):
    """The metadata of each kernel, by name."""
    notes = execute("llvm-readelf-22", "--notes", code_object)
    return {re.search(r"\.name: +(\S+)\n +\.private", part)[1]: part for part in notes.split("- .agpr_count")[1:]}


@pytest.mark.parametrize(("program", "target"), [("softmax", "gfx90a"), ("gemm", "gfx942"), ("recurrence", "gfx950")])
def test_metadata_matches_the_plan(program, target, folder):
    heddle(PROGRAMS / f"{program}.tile", "-t", target, "-o", "k.ll", "-o", "k.json", "-o", "own.hsaco")
    execute("llc-22", "-filetype=obj", "k.ll", "-o", "k.o")
    execute("ld.lld-22", "-shared", "k.o", "-o", "llc.hsaco")
    execute(
        "clang-22", "-O2", "--target=amdgcn-amd-amdhsa", f"-mcpu={target}", "-nogpulib", "k.ll", "-o", "clang.hsaco"
    )
    plan = json.loads(Path("k.json").read_text())["plans"][0]
    for maker in ("own", "llc", "clang"):
        kernels = kernels_in(f"{maker}.hsaco")
        assert set(kernels) == {entry["name"] for entry in plan["entries"]}
        for entry in plan["entries"]:
            told = kernels[entry["name"]]
            given = re.findall(r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +(?!hidden)\w", told)
            wanted, end = [], 0
            for term in entry["arguments"]:
                size = ARGUMENT_BYTES[plan["terms"][term]["type"]]
                end += -end % size + size
                wanted.append((str(end - size), str(size)))
            assert given == wanted
            assert re.search(rf"\.max_flat_workgroup_size: {entry['threads']}\n", told)
            assert re.search(r"\.group_segment_fixed_size: 0\n", told), "the plan's bytes are all dynamic"
            assert re.search(r"\.private_segment_fixed_size: 0\n", told)


@pytest.mark.parametrize("output", ["k.hsaco", "k.s"])
def test_spills_are_reported_as_the_metadata_counts_them(output, folder):
    wide = [ROOT / "samples/attention.tile", "-DD=256", "-DBQ=256"]
    said = heddle(*wide, "-t", "gfx942", "--aligned", "-o", output).stderr
    metadata = Path(output).read_text() if output == "k.s" else kernels_in(output)["attention_fast"]
    registers = int(re.search(r"\.vgpr_spill_count: (\d+)", metadata)[1])
    assert registers and f"attention_fast runs out of registers on gfx942 and spills {4 * registers} bytes" in said


FAR_ROWS = """
import ctypes as c, sys
hip, launcher = c.CDLL("libamdhip64.so"), c.CDLL("./libfar.so")
class Arguments(c.Structure):
    _fields_ = [("X", c.c_void_p), ("X_strides", c.c_int64), ("Y", c.c_void_p), ("R", c.c_int32),
                ("workspace", c.c_void_p), ("max_units", c.c_int32)]
def allocate(size):
    address = c.c_void_p()
    assert hip.hipMalloc(c.byref(address), c.c_size_t(size)) == 0
    return address.value
stride, row = int(sys.argv[1]), c.c_int32 * 256
given = Arguments(X=allocate(4 * (stride + 256)), X_strides=stride, Y=allocate(2048), R=2)
for r in range(2):
    hip.hipMemcpyHtoD(c.c_void_p(given.X + 4 * r * stride), row(*range(r, r + 256)), c.c_size_t(1024))
assert launcher.far_launch(None, c.byref(given)) == 0
got = (row * 2)()
assert hip.hipMemcpyDtoH(got, c.c_void_p(given.Y), c.c_size_t(2048)) == 0
assert [list(each) for each in got] == [list(range(r, r + 256)) for r in range(2)]
launcher.far_entry.restype = c.c_char_p
print(launcher.far_entry(c.byref(given)).decode())
"""


@pytest.mark.parametrize(("stride", "entry"), [(2**22 - 4, "far_fast"), (2**22, "far_general")])
def test_tiles_that_span_2_gib_take_the_general_entry(stride, entry, folder):
    Path("far.tile").write_text(
        "kernel far(X: strided i32[R, 256], Y: out i32[R, 256]) { grid r in tiles(R, 128) { Y[r, :] = X[r, :]; } }"
    )
    heddle("far.tile", "-t", "gfx942", "-o", "far.c")
    execute("cc", "-shared", "-fPIC", "far.c", "-o", "libfar.so", "-ldl", "-lpthread")
    assert execute(sys.executable, "-c", FAR_ROWS, stride, env={"LD_LIBRARY_PATH": str(EMULATOR)}).strip() == entry
