"""libamdhip64.so as a program sees it."""

import ctypes
import struct
import subprocess
from ctypes import byref, c_size_t, c_void_p

import hip
import numpy as np
import pytest

from emu.library import fault, refused
from harness import EMULATOR

INCREMENT = hip.kernel("""%old = load i32, ptr addrspace(1) %yt
                          %new = add i32 %old, 1
                          store i32 %new, ptr addrspace(1) %yt""")
WRONG_WAIT = "@llvm.amdgcn.wait.asyncmark()"
ZEROS = np.zeros(64, np.int32)


@pytest.mark.parametrize(("gpu", "lds"), [("gfx90a", 65536), ("gfx942", 65536), ("gfx950", 163840)])
def test_the_device_follows_the_variables(monkeypatch, gpu, lds):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", gpu)
    monkeypatch.setenv("HEDDLE_EMU_UNITS", "7")
    assert [hip.number("hipDeviceGetAttribute", attribute, 0) for attribute in [63, 74, 87]] == [7, lds, 64]
    properties = ctypes.create_string_buffer(1472)
    hip.call("hipGetDevicePropertiesR0600", properties, 0)
    assert properties.raw[1160:].startswith(f"{gpu}:".encode())
    entry = hip.function(INCREMENT)
    assert hip.number("hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", entry, 256, c_size_t(lds // 2)) == 2
    refused("InvalidValue", hip.run, INCREMENT, lds=lds + 1)


def test_there_is_no_device_for_another_vendors_target(monkeypatch, capfd):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_90a")
    refused("NoDevice", hip.call, "hipInit", 0)
    assert capfd.readouterr().err == ""


def test_the_library_exports_nothing_of_llvm():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", EMULATOR / "libamdhip64.so"], text=True)
    assert all(name.startswith(("hip", "heddle_emu_")) for name in symbols.split())


# ---- Modules


def code_object(folder, gpu, *flags):
    target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-nogpulib", "-w"]
    hip.llvm_tool("clang", *target, *flags, "-c", "-x", "ir", "-", "-o", folder / "k.o", text=INCREMENT)
    return (folder / "k.o").read_bytes()


def bundle(**images):
    names = [f"hipv4-amdgcn-amd-amdhsa--{gpu}".encode() for gpu in images]
    head, at = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("Q", len(images)), 4096
    for name, image in zip(names, images.values(), strict=True):
        head += struct.pack("3Q", at, len(image), len(name)) + name
        at += len(image)
    return head.ljust(4096, b"\0") + b"".join(images.values())


def test_code_objects_and_bundles(folder, capfd):
    images = {gpu: code_object(folder, gpu, "-Xclang", "-fembed-bitcode=all") for gpu in ["gfx950", "gfx942"]}
    assert (hip.run(images["gfx942"]) == 1).all()
    assert (hip.run(bundle(**images)) == 1).all()
    refused("NoBinaryForGpu", hip.run, images["gfx950"])
    refused("InvalidImage", hip.run, code_object(folder, "gfx942"))
    assert "no .llvmbc section" in capfd.readouterr().err
    for length in [3, 40, 200]:
        (folder / "cut").write_bytes(images["gfx942"][:length])
        refused("InvalidImage", hip.made, "hipModuleLoad", b"cut")


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("nonsense", "module:1:1: error"),
        ("", "triple is not amdgcn"),
        (hip.kernel("%a = add i32 %b, 1\n%b = add i32 %t, 1"), "does not dominate"),
        (
            hip.kernel("%a = call i64 @llvm.amdgcn.s.memtime()"),
            "line 9: llvm.amdgcn.s.memtime: the intrinsic is not supported",
        ),
        (hip.kernel('call void asm "v_nop", ""()'), "line 9: asm: 'v_nop' is not supported"),
        (hip.kernel(f"call void {WRONG_WAIT}", f"declare void {WRONG_WAIT}"), "the function is not defined"),
        (hip.kernel("call void @f()", "declare void @f()"), "f: the function is not defined"),
        (hip.kernel("call void @f()", "define void @f() {\ncall void @f()\nret void\n}"), "recursion"),
        (hip.kernel("store i8 0, ptr addrspace(3) @big", "@big = addrspace(3) global [65537 x i8] poison"), "more LDS"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_module_is_refused_with_a_reason(capfd, image, message):
    refused("InvalidImage", hip.function, image)
    assert message in capfd.readouterr().err


def test_a_later_llvms_triple():
    assert (hip.run(INCREMENT.replace("amdgcn-amd", "amdgpu9.42-amd")) == 1).all()


@pytest.mark.parametrize(
    ("literal", "bits"),
    [
        ("float -inf", 0xFF800000),
        ("float +qnan", 0x7FC00000),
        ("float f0x3FB8AA3B", 0x3FB8AA3B),
        ("float 1.000000e-01", 0x3DCCCCCD),
        ("float 1.401300e-45", 1),
        ("<2 x half> <half f0x3C01, half -1.000000e-01>", 0xAE663C01),
        ("<2 x bfloat> <bfloat +inf, bfloat f0x3F81>", 0x3F817F80),
        ("<2 x bfloat> splat (bfloat +nan(0x3F))", 0x7FFF7FFF),
    ],
)
def test_a_later_llvms_floats(literal, bits):
    text = hip.kernel(f"store {literal}, ptr addrspace(1) %yt").replace("amdgcn-amd", "amdgpu9.42-amd")
    assert (hip.run(text).view(np.uint32) == bits).all()


def test_variables():
    text = hip.kernel(
        "store i32 7, ptr addrspace(1) getelementptr (i32, ptr addrspace(1) @v, i32 1)",
        "@v = addrspace(1) global [2 x i32] [i32 5, i32 6]",
    )
    module = hip.made("hipModuleLoadData", text.encode())
    hip.launch(hip.made("hipModuleGetFunction", module, b"k"), c_void_p(), c_void_p())
    assert hip.download(hip.made("hipModuleGetGlobal", None, module, b"v"), ZEROS[:2]).tolist() == [5, 7]
    refused("NotFound", hip.made, "hipModuleGetFunction", module, b"absent")
    hip.call("hipModuleUnload", module)
    refused("InvalidHandle", hip.call, "hipModuleUnload", module)


# ---- Launches


def test_arguments_may_come_as_one_block():
    text = """target triple = "amdgcn-amd-amdhsa"
    define amdgpu_kernel void @k(i8 %a, ptr addrspace(1) %y, i16 %b, ptr addrspace(4) byref([2 x i32]) %c) {
      %pair = load [2 x i32], ptr addrspace(4) %c
      %all = insertvalue {i8, i16, [2 x i32]} poison, i8 %a, 0
      %more = insertvalue {i8, i16, [2 x i32]} %all, i16 %b, 1
      %most = insertvalue {i8, i16, [2 x i32]} %more, [2 x i32] %pair, 2
      store {i8, i16, [2 x i32]} %most, ptr addrspace(1) %y
      ret void
    }"""
    y = hip.upload(ZEROS)
    block = ctypes.create_string_buffer(struct.pack("bPhii", 1, y.value, 2, 3, 4))
    size = c_size_t(28)
    extra = (c_void_p * 5)(1, ctypes.addressof(block), 2, ctypes.addressof(size), 3)
    hip.call("hipModuleLaunchKernel", hip.function(text), 1, 1, 1, 1, 1, 1, 0, None, None, extra)
    assert hip.download(y, ZEROS)[:3].tolist() == [1 | 2 << 16, 3, 4]


def test_launches_that_hip_would_refuse():
    small = INCREMENT.replace("%y) {", '%y) "amdgpu-flat-work-group-size"="1,64" {')
    refused("InvalidValue", hip.run, small, threads=128)
    refused("InvalidValue", hip.run, INCREMENT, blocks=0)
    refused("InvalidConfiguration", hip.run, INCREMENT, blocks=2**26)
    refused("NoBinaryForGpu", hip.run, INCREMENT.replace("%y) {", '%y) "target-cpu"="gfx950" {'))


def test_new_memory_is_uninitialized(capfd):
    refused("LaunchFailure", hip.launch, hip.function(INCREMENT), c_void_p(), hip.made("hipMalloc", c_size_t(256)))
    refused("LaunchFailure", hip.call, "hipDeviceSynchronize")
    assert "uninitialized" in capfd.readouterr().err


def test_a_graph_replays_what_was_captured():
    entry, y, stream, graph = hip.function(INCREMENT), hip.upload(ZEROS), hip.made("hipStreamCreate"), c_void_p()
    hip.call("hipStreamBeginCapture", stream, 0)
    hip.call("hipMemsetAsync", y, 0, c_size_t(4), stream)
    hip.launch(entry, y, y, stream=stream, cooperative=True)
    hip.call("hipStreamEndCapture", stream, byref(graph))
    assert not hip.download(y, ZEROS).any()
    executable = hip.made("hipGraphInstantiate", graph, None, None, c_size_t(0))
    hip.call("hipGraphDestroy", graph)
    for _ in range(3):
        hip.call("hipGraphLaunch", executable, stream)
    assert hip.download(y, ZEROS).tolist() == [1] + [3] * 63


def test_an_allocation_spoils_a_capture():
    stream = hip.made("hipStreamCreate")
    hip.call("hipStreamBeginCapture", stream, 0)
    refused("CaptureUnsupported", hip.made, "hipMalloc", c_size_t(4))
    refused("CaptureInvalidated", hip.call, "hipStreamEndCapture", stream, byref(c_void_p()))


def printing(flags, fields, values, form, then=""):
    """A kernel whose threads each leave one record of 20 bytes."""
    body = f"""%hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
               %field = getelementptr i8, ptr addrspace(4) %hidden, i32 72
               %buffer = load ptr addrspace(1), ptr addrspace(4) %field
               %used = atomicrmw add ptr addrspace(1) %buffer, i32 20 monotonic
               %at = getelementptr [8 x i8], ptr addrspace(1) %buffer, i32 1, i32 %used
               store <{{i32, {fields}}}> <{{i32 {20 << 2 | flags}, {values}}}>, ptr addrspace(1) %at, align 4
               {then}"""
    return hip.kernel(body, f'!llvm.printf.fmts = !{{!0}}\n!0 = !{{!"0:0:2a,{form}"}}')


@pytest.mark.parametrize("traps", [False, True])
def test_buffered_printf_reaches_the_host(capfd, traps):
    text = printing(2 | traps, "i64, double", "i64 42, double 2.5", r"a: %.1f%%\5Cn", "call void @llvm.trap()" * traps)
    if traps:
        refused("LaunchFailure", hip.run, text, threads=2)
    else:
        hip.run(text, threads=2)
    assert capfd.readouterr()[traps].endswith("a: 2.5%\n" * 2)


def test_strict_checks_stop_a_format_that_is_inline(monkeypatch, capfd):
    text = printing(0, "[8 x i8], i64", r'[8 x i8] c"is %d\0A\00\00", i64 7', "unused")
    hip.run(text, threads=1)
    assert capfd.readouterr().out == "is 7\n"
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")
    assert "overrun the host's heap" in fault(capfd, hip.run, text, threads=1)
