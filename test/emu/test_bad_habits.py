"""Several devices, contexts, and the ways in which real drivers are unkind."""

import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import cuda
import hip
import numpy as np
import pytest

from emu.library import fault, refused
from harness import BUILD, ROOT, completed

ZEROS = np.zeros(64, np.int32)
COPY = "ld.global.b32 %v, [%xt];", cuda.RESULT
HIP_COPY = hip.kernel("%v = load i32, ptr addrspace(1) %xt\nstore i32 %v, ptr addrspace(1) %yt")
MAJOR, ORDINAL = 75, 9


@pytest.fixture(autouse=True)
def _four_devices(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_90a,gfx942,sm_80,gfx950")
    cuda.start()
    yield
    for library in (cuda.LIBRARY, hip.LIBRARY):
        library.functions.heddle_emu_recover()
    hip.LIBRARY.functions.hipSetDevice(0)


def load(target, *lines):
    text = cuda.KERNEL.format(target=target, directives="", before="", body="\n".join(lines))
    return cuda.made("cuModuleGetFunction", cuda.made("cuModuleLoadData", text.encode()), b"k")


def test_each_cuda_device_has_its_own_gpu_code_streams_and_memory(capfd):
    assert cuda.number("cuDeviceGetCount") == 2
    assert [cuda.number("cuDeviceGetAttribute", MAJOR, device) for device in (0, 1)] == [9, 8]
    refused("INVALID_DEVICE", cuda.number, "cuDeviceGet", 2)
    first_entry, first, first_stream = load("sm_80", *COPY), cuda.upload(ZEROS), cuda.made("cuStreamCreate", 0)

    cuda.call("cuCtxSetCurrent", cuda.made("cuDevicePrimaryCtxRetain", 1))
    refused("NO_BINARY", load, "sm_90a")
    entry, x, y = load("sm_80", *COPY), cuda.LIBRARY.upload(ZEROS + 7), cuda.LIBRARY.upload(ZEROS)
    assert [cuda.number("cuPointerGetAttribute", ORDINAL, address) for address in (first, x)] == [0, 1]
    cuda.launch(entry, x, y)
    assert (cuda.download(y, ZEROS) == 7).all()
    refused("INVALID_HANDLE", cuda.launch, first_entry, x, y)
    refused("INVALID_HANDLE", cuda.launch, entry, x, y, stream=first_stream)
    assert "memory of device 0, but the kernel runs on device 1" in fault(capfd, cuda.launch, entry, first, y)


def test_each_hip_device_has_its_own_gpu_code_and_memory(capfd):
    assert [hip.number("hipDeviceGetAttribute", 74, device) for device in (0, 1)] == [64 << 10, 160 << 10]
    first_entry, first = hip.function(HIP_COPY), hip.upload(ZEROS)
    refused("InvalidDevice", hip.call, "hipSetDevice", 2)
    hip.call("hipSetDevice", 1)
    with ThreadPoolExecutor() as pool:
        assert (hip.number("hipGetDevice"), pool.submit(hip.number, "hipGetDevice").result()) == (1, 0)
    assert (hip.run(HIP_COPY) == np.arange(64)).all()
    y = hip.upload(ZEROS)
    refused("InvalidHandle", hip.launch, first_entry, y, y)
    assert "memory of device 0" in fault(capfd, hip.launch, hip.function(HIP_COPY), first, y)


def test_a_context_takes_what_it_owns_with_it_and_leaves_its_address():
    def new_context():
        context, number = cuda.made("cuCtxCreate_v2", 0, 0), c_uint64()
        cuda.call("cuCtxGetId", context, byref(number))
        return context, number.value

    kept = cuda.upload(ZEROS + 1)
    old, old_number = new_context()
    entry, memory, stream = load("sm_80"), cuda.LIBRARY.upload(ZEROS), cuda.made("cuStreamCreate", 0)
    cuda.call("cuCtxDestroy_v2", old)
    new, new_number = new_context()
    assert new.value == old.value and new_number != old_number
    refused("INVALID_VALUE", cuda.download, memory, ZEROS)
    refused("INVALID_HANDLE", cuda.launch, entry, kept, kept)
    refused("INVALID_HANDLE", cuda.call, "cuStreamSynchronize", stream)
    assert cuda.download(kept, ZEROS).all()
    cuda.call("cuCtxDestroy_v2", new)


@pytest.mark.parametrize(("library", "prefix", "suffix"), [(cuda.LIBRARY, "cu", "_v2"), (hip.LIBRARY, "hip", "")])
def test_stream_2_is_another_in_each_thread(library, prefix, suffix):
    def is_capturing():
        cuda.start()
        state = c_int()
        library.call(f"{prefix}StreamIsCapturing", c_void_p(2), byref(state))
        return state.value

    library.call(f"{prefix}StreamBeginCapture{suffix}", c_void_p(2), 0)
    with ThreadPoolExecutor() as pool:
        states = is_capturing(), pool.submit(is_capturing).result()
    library.call(f"{prefix}StreamEndCapture", c_void_p(2), byref(c_void_p()))
    assert states == (1, 0)


def test_under_strict_checks_a_fault_is_sticky(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")
    nowhere = c_void_p(8)
    refused("ILLEGAL_ADDRESS", cuda.launch, load("sm_80", *COPY), nowhere, nowhere)
    refused("IllegalAddress", hip.launch, hip.function(HIP_COPY), nowhere, nowhere)
    for _ in range(2):
        refused("ILLEGAL_ADDRESS", cuda.call, "cuCtxSynchronize")
        refused("ILLEGAL_ADDRESS", cuda.LIBRARY.upload, ZEROS)
        refused("IllegalAddress", hip.call, "hipDeviceSynchronize")
        refused("IllegalAddress", hip.upload, ZEROS)


# ---- Older drivers


def test_ptx_8_7_needs_cuda_12_8(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_DRIVER", "12.7")
    assert cuda.number("cuDriverGetVersion") == 12070
    refused("UNSUPPORTED_PTX_VERSION", load, "sm_80")
    monkeypatch.setenv("HEDDLE_EMU_DRIVER", "12.8")
    load("sm_80")


@pytest.mark.parametrize(
    ("target", "driver", "rows", "row_words", "faults"),
    [
        ("sm_100a", "13.1", 4, 64, True),
        ("sm_100a", "13.2", 4, 64, False),
        ("sm_90a", "13.1", 4, 64, False),
        ("sm_100a", "13.1", 4, 32, False),
        ("sm_100a", "13.1", 513, 64, False),
    ],
)
def test_a_small_tensor_with_gaps_faults_on_blackwell(monkeypatch, capfd, target, driver, rows, row_words, faults):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", target)
    monkeypatch.setenv("HEDDLE_EMU_DRIVER", driver)
    text = cuda.kernel(
        "st.shared.b32 [%own], 7; fence.proxy.async; bar.sync 0;",
        "@%leader cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 0}], [tile];",
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
    )
    y, tensor = np.zeros((rows, row_words), np.int32), {"of": "y", "sizes": (32, rows), "strides": (4 * row_words,)}
    if faults:
        assert "bit 21" in fault(capfd, cuda.run, text, y=y, tensor=tensor)
    else:
        assert (cuda.run(text, y=y, tensor=tensor)[:2, :32] == 7).all()


def test_rocm_6_1_refuses_code_object_version_6(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_DRIVER", "6.1")
    flag = '!llvm.module.flags = !{{!0}}\n!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {}}}'
    hip.function(HIP_COPY + flag.format(500))
    refused("InvalidImage", hip.function, HIP_COPY + flag.format(600))
    refused("InvalidImage", hip.function, HIP_COPY)


@pytest.mark.parametrize(("driver", "captured"), [("6.3", False), ("6.4", True)])
def test_rocm_6_3_runs_a_cooperative_launch_that_it_should_capture(monkeypatch, driver, captured):
    monkeypatch.setenv("HEDDLE_EMU_DRIVER", driver)
    entry, x, y, stream = hip.function(HIP_COPY), hip.upload(ZEROS + 1), hip.upload(ZEROS), hip.made("hipStreamCreate")
    hip.call("hipStreamBeginCapture", stream, 0)
    hip.launch(entry, x, y, stream=stream, cooperative=True)
    hip.call("hipStreamEndCapture", stream, byref(c_void_p()))
    assert hip.download(y, ZEROS).any() != captured


def test_on_rocm_6_2_a_trap_aborts_the_process(folder):
    script = "import resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
    script += "from emu import hip; hip.run(hip.kernel('call void @llvm.trap()'))"
    env = {"HEDDLE_EMU_DRIVER": "6.2", "PYTHONPATH": str(ROOT / "test"), "HEDDLE_BUILD": str(BUILD)}
    assert completed([sys.executable, "-c", script], env).returncode == -signal.SIGABRT


GRID_BARRIER = """%old = atomicrmw add ptr addrspace(1) %y, i32 1 syncscope("agent") monotonic
                  br label %poll
                poll:
                  %seen = load atomic i32, ptr addrspace(1) %y syncscope("agent") monotonic, align 4
                  %all = icmp eq i32 %seen, {threads}
                  br i1 %all, label %done, label %poll
                done:"""


@pytest.mark.parametrize(("threads", "lds", "promised", "fitting"), [(512, 0, 4, 3), (64, 13100, 5, 4)])
def test_hip_promises_more_blocks_than_fit(monkeypatch, capfd, threads, lds, promised, fitting):
    def run(blocks):
        text = hip.kernel(GRID_BARRIER.format(threads=blocks * threads))
        return hip.run(text, blocks=blocks, threads=threads, lds=lds, cooperative=True)[0]

    monkeypatch.setenv("HEDDLE_EMU_UNITS", "1")
    entry = hip.function(hip.kernel(GRID_BARRIER.format(threads=0)))
    assert hip.number("hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", entry, threads, c_size_t(lds)) == promised
    assert run(fitting) == fitting * threads
    assert "1 blocks are not resident" in fault(capfd, run, promised)


# ---- What a GPU would get wrong with no message


def test_gfx90a_has_no_float_atomic_for_the_hosts_memory(monkeypatch, capfd):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "gfx90a")
    add = '%old = atomicrmw fadd ptr addrspace(1) %y, double 1.0 syncscope("agent") monotonic'
    native, loop = (hip.function(hip.kernel(add + hint)) for hint in (", !amdgpu.no.fine.grained.memory !{}", ""))
    pinned, own = hip.made("hipHostMalloc", c_size_t(8), 0), hip.upload(ZEROS)
    hip.launch(native, own, own)
    hip.launch(loop, pinned, pinned)
    assert "fine-grained" in fault(capfd, hip.launch, native, pinned, pinned)


def test_warps_that_meet_from_different_instructions_need_an_unaligned_barrier(monkeypatch, capfd):
    def meeting(barrier):
        monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_80")
        return cuda.kernel("setp.eq.u32 %p0, %warp, 0;", f"@%p0 {barrier} 1, 64;", f"@!%p0 {barrier} 1, 64;")

    cuda.run(meeting("bar.sync"))
    monkeypatch.setenv("HEDDLE_EMU_CHECKS", "strict")
    cuda.run(meeting("barrier.sync"))
    for aligned in "bar.sync", "barrier.sync.aligned":
        assert "different instructions" in fault(capfd, cuda.run, meeting(aligned))
