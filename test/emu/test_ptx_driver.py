"""libcuda.so.1 refuses what the real driver would, keeps blocks resident as a GPU does, and replays graphs."""

import json
from ctypes import addressof, byref, c_int, c_size_t, c_void_p, cast

import cuda
import numpy as np
import pytest
from cuda import RESULT

from emu.library import fault, refused

COPY = ["ld.global.b32 %v, [%xt];", RESULT]
MEMSET_NODE = 2


@pytest.mark.parametrize(
    ("target", "version", "kib"),
    [("sm_80", 80, 163), ("sm_86", 86, 99), ("sm_89", 89, 99), ("sm_90", 90, 227), ("sm_100a", 100, 227)]
    + [("sm_103a", 103, 227), ("sm_121a", 121, 99)],
)
def test_the_device_follows_the_variables(monkeypatch, target, version, kib):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", target)
    monkeypatch.setenv("HEDDLE_EMU_UNITS", "7")
    cuda.start()
    attributes = [cuda.number("cuDeviceGetAttribute", attribute, 0) for attribute in [75, 76, 97, 16]]
    assert attributes == [version // 10, version % 10, kib << 10, 7]


@pytest.mark.parametrize(
    ("built_for", "runs_on", "line", "message"),
    [
        ("sm_90a", "sm_100a", "", "does not run on sm_100a"),
        ("sm_100a", "sm_103a", "", "does not run on sm_103a"),
        ("sm_90a", "sm_90a", "tex.1d.v4.f32.s32 %v, [%x];", "does not know this instruction"),
        ("sm_90a", "sm_90a", "add.wrong.u32 %v, %v, 1;", "does not know .wrong"),
        ("sm_90a", "sm_90a", "add.u32 %v, %nothing, 1;", "%nothing"),
        ("sm_90a", "sm_90a", "add.u32 %v, , 1;", f"line {cuda.FIRST_LINE}"),
        ("sm_80", "sm_90a", "fence.proxy.async;", "needs sm_90"),
        ("sm_100a", "sm_100a", "wgmma.fence.sync.aligned;", "needs sm_90a"),
        ("sm_120a", "sm_120a", "tcgen05.wait::ld.sync.aligned;", "only sm_100a"),
    ],
)
def test_a_module_is_refused_with_a_reason(monkeypatch, capfd, built_for, runs_on, line, message):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", built_for)
    text = cuda.kernel(line)
    monkeypatch.setenv("HEDDLE_EMU_TARGET", runs_on)
    assert message in fault(capfd, cuda.run, text)


@pytest.mark.parametrize(
    "fields",
    [
        {"address": 8},
        {"misalignment": 32},
        {"sizes": (0, 32)},
        {"sizes": (2**32 + 1, 1)},
        {"sizes": (4,) * 6, "strides": (16, 64, 256, 1024, 4096), "box": (4,) * 6},
        {"strides": (136,)},
        {"strides": (2**40,)},
        {"box": (32, 0)},
        {"box": (32, 257)},
        {"box": (6, 2)},
        {"box": (32, 2), "swizzle": 2},
        {"swizzle": 9},
    ],
    ids=str,
)
def test_tensor_maps_that_the_driver_would_refuse(fields):
    address = cuda.upload(np.zeros(1024, np.int32)).value
    cuda.tensor_map(address)
    refused("INVALID_VALUE", cuda.tensor_map, **fields | {"address": address + fields.get("address", 0)})


@pytest.mark.parametrize(
    ("directives", "shape", "error"),
    [
        ("", {"threads": 1056}, "INVALID_VALUE"),
        ("", {"blocks": 0}, "INVALID_VALUE"),
        ("", {"blocks": 2**31}, "INVALID_VALUE"),
        (".maxntid 32", {}, "INVALID_VALUE"),
        (".reqntid 128", {}, "INVALID_VALUE"),
        ("", {"dynamic_bytes": 48 << 10}, "INVALID_VALUE"),
        ("", {"blocks": 3, "cluster": 2}, "INVALID_CLUSTER_SIZE"),
        ("", {"blocks": 16, "cluster": 16}, "INVALID_CLUSTER_SIZE"),
        (".reqnctapercluster 2", {"blocks": 4, "cluster": 4}, "INVALID_CLUSTER_SIZE"),
        (".explicitcluster", {}, "INVALID_CLUSTER_SIZE"),
    ],
)
def test_launches_that_the_driver_would_refuse(directives, shape, error):
    refused(error, cuda.run, cuda.kernel(directives=directives), **shape)


def test_parameters_may_come_as_one_block():
    entry, counting = cuda.function(cuda.kernel(*COPY)), np.arange(64, dtype=np.int32)
    y = cuda.upload(np.zeros(64, np.int32))
    block, size = (c_void_p * 24)(cuda.upload(counting), y), c_size_t(191)
    extra = (c_void_p * 5)(1, addressof(block), 2, addressof(size), None)
    launch = "cuLaunchKernel", entry, 1, 1, 1, 64, 1, 1, 0, None, None, extra
    refused("INVALID_VALUE", cuda.call, *launch)
    size.value = 192
    cuda.call(*launch)
    assert (cuda.download(y, counting) == counting).all()


@pytest.mark.parametrize(
    ("name", "version", "symbol"),
    [
        ("cuCtxCreate", 11000, "cuCtxCreate_v2"),
        ("cuCtxCreate", 12000, "cuCtxCreate_v3"),
        ("cuCtxCreate", 13000, "cuCtxCreate_v4"),
        ("cuGetProcAddress", 11030, "cuGetProcAddress"),
        ("cuGetProcAddress", 12000, "cuGetProcAddress_v2"),
        ("cuInit", 13000, "cuInit"),
    ],
)
def test_a_name_means_the_newest_form_that_the_caller_knows(name, version, symbol):
    entry = c_void_p()
    cuda.call("cuGetProcAddress", name.encode(), byref(entry), version, c_size_t(0))
    assert entry.value == cast(getattr(cuda.LIBRARY.functions, symbol), c_void_p).value


def test_large_shared_memory_must_be_asked_for():
    entry, x = cuda.function(cuda.kernel()), cuda.upload(np.zeros(1))
    refused("INVALID_VALUE", cuda.call, "cuFuncSetAttribute", entry, 8, 227 << 10)
    cuda.call("cuFuncSetAttribute", entry, 8, 200 << 10)
    cuda.launch(entry, x, x, dynamic_bytes=200 << 10)
    assert cuda.number("cuOccupancyMaxActiveBlocksPerMultiprocessor", entry, 64, c_size_t(200 << 10)) == 1


def test_new_memory_is_uninitialized_and_freed_memory_is_gone(capfd):
    entry, y = cuda.function(cuda.kernel(*COPY)), cuda.upload(np.zeros(64, np.int32))
    x = cuda.made("cuMemAlloc_v2", c_size_t(256))
    assert cuda.download(x, np.empty(64, np.int32)).all()
    assert "uninitialized" in fault(capfd, cuda.launch, entry, x, y)
    refused("LAUNCH_FAILED", cuda.call, "cuCtxSynchronize")
    cuda.call("cuMemFree_v2", x)
    refused("ILLEGAL_ADDRESS", cuda.launch, entry, x, y)


# Each block adds one to x[0] and waits for the others. Then block 0 adds their number to y.
GRID_BARRIER = [
    "mov.u32 %r0, %nctaid.x; @%leader red.release.gpu.global.add.u32 [%x], 1;",
    "again: ld.acquire.gpu.global.u32 %r1, [%x]; setp.lt.u32 %p0, %r1, %r0; @%p0 bra again;",
    "setp.eq.and.u32 %p1, %block, 0, %leader; @%p1 red.global.add.u32 [%y], %r1;",
]


@pytest.mark.parametrize("units", [1, 3])
def test_all_blocks_must_be_resident(monkeypatch, capfd, units):
    monkeypatch.setenv("HEDDLE_EMU_UNITS", str(units))
    text = cuda.kernel(*GRID_BARRIER)
    blocks = units * cuda.number("cuOccupancyMaxActiveBlocksPerMultiprocessor", cuda.function(text), 512, c_size_t(0))
    assert cuda.run(text, blocks=blocks, threads=512, cooperative=True)[0] == blocks
    refused("COOPERATIVE_LAUNCH_TOO_LARGE", cuda.run, text, blocks=blocks + 1, threads=512, cooperative=True)
    report = fault(capfd, cuda.run, text, blocks=blocks + 1, threads=512)
    assert "deadlock" in report and "1 blocks are not resident" in report


@pytest.fixture
def capture():
    """A stream that is capturing, and what GRID_BARRIER takes."""
    entry = cuda.function(cuda.kernel(*GRID_BARRIER))
    counter, y = cuda.made("cuMemAlloc_v2", c_size_t(4)), cuda.upload(np.zeros(1, np.int32))
    stream = cuda.made("cuStreamCreate", 0)
    cuda.call("cuStreamBeginCapture_v2", stream, 0)
    yield stream, entry, counter, y
    cuda.call("cuStreamDestroy_v2", stream)


def ended(stream):
    graph = c_void_p()
    cuda.call("cuStreamEndCapture", stream, byref(graph))
    return graph


def test_a_graph_replays_a_memset_and_a_cooperative_launch(capture):
    stream, entry, counter, y = capture
    cuda.call("cuMemsetD8Async", counter, 0, c_size_t(4), stream)
    cuda.launch(entry, counter, y, blocks=3, cooperative=True, stream=stream)
    graph, nodes, count, kind = ended(stream), (c_void_p * 3)(), c_size_t(3), c_int()
    cuda.call("cuGraphGetNodes", graph, nodes, byref(count))
    cuda.call("cuGraphNodeGetType", c_void_p(nodes[0]), byref(kind))
    assert (count.value, kind.value, nodes[2]) == (2, MEMSET_NODE, None)
    executable = cuda.made("cuGraphInstantiateWithFlags", graph, c_size_t(0))
    for replays in range(3):
        assert cuda.download(y, np.empty(1, np.int32)) == 3 * replays
        cuda.call("cuGraphLaunch", executable, stream)


def test_a_graph_keeps_a_launch_dependent(capture, capfd):
    stream, entry, counter, y = capture
    cuda.call("cuMemsetD8Async", counter, 0, c_size_t(4), stream)
    cuda.launch(entry, counter, y, dependent=True, stream=stream)
    executable = cuda.made("cuGraphInstantiateWithFlags", ended(stream), c_size_t(0))
    assert "launch before" in fault(capfd, cuda.call, "cuGraphLaunch", executable, stream)


def test_launches_never_overlap_before_hopper(monkeypatch):
    monkeypatch.setenv("HEDDLE_EMU_TARGET", "sm_89")
    np.testing.assert_array_equal(cuda.run(cuda.kernel(*COPY), dependent=True), np.arange(64))


@pytest.mark.parametrize("forbidden", ["allocate", "synchronize", "use the default stream"])
def test_what_spoils_a_capture(capture, forbidden):
    stream, entry, counter, y = capture
    calls = {
        "allocate": (cuda.made, "cuMemAlloc_v2", c_size_t(4)),
        "synchronize": (cuda.call, "cuStreamSynchronize", stream),
        "use the default stream": (cuda.launch, entry, counter, y),
    }
    refused("STREAM_CAPTURE", *calls[forbidden])
    refused("INVALIDATED", ended, stream)


def statistics(monkeypatch, folder, *lines):
    monkeypatch.setenv("HEDDLE_EMU_STATS", "stats")
    cuda.run(cuda.kernel(*lines), threads=32)
    return json.loads((folder / "stats").read_text())


@pytest.mark.parametrize(
    ("stride", "access", "wavefronts", "conflicts"),
    [
        (4, "ld.shared.b32 %v", 1, 0),
        (0, "ld.shared.b32 %v", 1, 0),
        (8, "ld.shared.b32 %v", 2, 1),
        (128, "ld.shared.b32 %v", 32, 31),
        (132, "ld.shared.b32 %v", 1, 0),
        (16, "ld.shared.v4.b32 {%r1, %r2, %r3, %r4}", 4, 0),
        (16, "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1, %r2, %r3, %r4}", 4, 0),
        (128, "ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r1, %r2}", 16, 14),
    ],
)
def test_bank_conflicts(monkeypatch, folder, stride, access, wavefronts, conflicts):
    counts = statistics(monkeypatch, folder, f"mad.lo.u32 %r0, %t, {stride}, %tile;", f"{access}, [%r0];")
    assert (counts["shared_wavefronts"], counts["shared_conflicts"]) == (wavefronts, conflicts)


@pytest.mark.parametrize(("stride", "offset", "sectors"), [(4, 0, 4), (4, 4, 5), (64, 0, 32), (0, 0, 1)])
def test_sectors(monkeypatch, folder, stride, offset, sectors):
    lines = f"mad.wide.u32 %d0, %t, {stride}, %x;", f"ld.global.b32 %v, [%d0 + {offset}];"
    counts = statistics(monkeypatch, folder, *lines)
    assert counts == counts | {"entry": "k", "blocks": 1, "threads": 32, "global_bytes": 128, "global_sectors": sectors}
