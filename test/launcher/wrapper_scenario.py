"""Uses the Python wrapper of kernels.tile on the emulator, in a process of its own."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from on_device import IS_HIP, OnDevice, call, get, kernels, new_stream


def arrays() -> None:
    x = np.arange(600, dtype=np.float32).reshape(6, 100)
    X, Y = OnDevice(x, np.s_[::2, 3:73]), OnDevice(np.zeros((3, 70), np.float32))
    kernels.scale(X, 2, Y)
    assert np.array_equal(Y.get(), 2 * x[::2, 3:73])
    for n in (100, 1000):
        mirrored = OnDevice(np.zeros(n + 1, np.int32))
        kernels.mirror(X=OnDevice(np.arange(n, dtype=np.int32)), Y=mirrored)
        assert np.array_equal(mirrored.get()[:-1], 2 * np.arange(n)[::-1])

    numbers = np.zeros(8, np.int32)
    for message, function, arguments in [
        ("X must be a PyTorch tensor", kernels.scale, (x, 2, Y)),
        ("X must hold f32, not i32", kernels.scale, (OnDevice(numbers), 2, Y)),
        ("by must be a number", kernels.scale, (X, None, Y)),
        ("needs 2 dimension", kernels.scale, (OnDevice(x, 0), 2, Y)),
        ("M is 6 from X, but 3 from Y", kernels.scale, (OnDevice(x), 2, Y)),
        ("last dimension must be contiguous", kernels.scale, (OnDevice(x, np.s_[:, ::2]), 2, Y)),
        ("Y is read-only", kernels.scale, (X, 2, OnDevice(x, read_only=True))),
        ("X has a mask", kernels.scale, (OnDevice(x, mask=X), 2, Y)),
        ('a "zero" factor', kernels.scale, (X, 0, Y)),
        ("max_units is 4294967297, outside", functools.partial(kernels.scale, max_units=2**32 + 1), (X, 2, Y)),
        (r"needs the shape \(9,\)", kernels.mirror, (OnDevice(numbers), OnDevice(numbers))),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            function(*arguments)


def overlap() -> None:
    x = np.arange(80, dtype=np.float32).reshape(8, 10)
    X, want = OnDevice(x), x.copy()
    for message, source, target in [
        ("X", x, x),
        ("X", x[:, :5], x[:, 4:9]),
        ("X", x[::2], x[3:7]),
        ("itself", x[:2], as_strided(x[4:], (2, 10), (36, 4))),
        ("itself", x[:2], as_strided(x[4:], (2, 10), (0, 4))),
    ]:
        with pytest.raises(ValueError, match=f"Y is written, but overlaps {message}"):
            kernels.scale(X.view(source), 2, X.view(target))
    for read, written in (np.s_[:, :5], np.s_[:, 5:]), (np.s_[::2], np.s_[1::2]), (np.s_[4:], np.s_[:4]):
        kernels.scale(X.view(x[read]), 2, X.view(x[written]))
        want[written] = 2 * want[read]
    assert np.array_equal(X.get(), want)


def mirror_arrays(**interface: Any) -> tuple[OnDevice, OnDevice]:
    return OnDevice(np.arange(3, dtype=np.int32), **interface), OnDevice(np.zeros(4, np.int32))


def use_device(ordinal: int) -> None:
    call("cuCtxSetCurrent", "hipSetDevice", ordinal if IS_HIP else get("cuDevicePrimaryCtxRetain", "", ordinal))


def devices() -> None:
    first, _ = mirror_arrays()
    use_device(1)
    X, Y = mirror_arrays()
    use_device(0)
    kernels.mirror(X, Y)
    assert Y.get().tolist() == [4, 2, 0, 0] and get("cuCtxGetDevice", "hipGetDevice") == 0
    with ThreadPoolExecutor() as pool:
        pool.submit(kernels.mirror, X, Y).result()
    with pytest.raises(ValueError, match="different devices: X on 0, Y on 1"):
        kernels.mirror(first, Y)


def contexts() -> None:
    """The second has the first's address, but not its workspace."""
    for _ in range(0 if IS_HIP else 2):
        context = get("cuCtxCreate_v2", "", 0, 0)
        kernels.mirror(*mirror_arrays())
        call("cuCtxDestroy_v2", "", context)


def free_bytes() -> int:
    return int(get("cuMemGetInfo_v2", "hipMemGetInfo", 0))


def threads() -> None:
    """Stream 2 is another in each thread, so each needs its own workspace."""
    arrays, left = mirror_arrays(), [free_bytes()]
    with ThreadPoolExecutor(1) as pool:
        for _ in range(2):
            kernels.mirror(*arrays, stream=2)
            left.append(free_bytes())
            pool.submit(kernels.mirror, *arrays, stream=2).result()
            left.append(free_bytes())
    assert left[0] > left[1] > left[2] == left[3] == left[4]


@contextlib.contextmanager
def replayed(stream: int, Y: OnDevice) -> Iterator[None]:
    """What the body launches to write Y must be captured from the stream."""
    graph = ctypes.c_size_t()
    call("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0)
    yield
    call("cuStreamEndCapture", "hipStreamEndCapture", stream, ctypes.addressof(graph))
    assert not Y.get().any()
    executable = get("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", graph.value, 0)
    call("cuGraphLaunch", "hipGraphLaunch", executable, stream)
    assert Y.get().tolist() == [4, 2, 0, 0]


def streams() -> None:
    """A stream that waits for one under capture joins the capture, which shows that it waited."""
    stream = new_stream()
    X, Y = mirror_arrays(stream=1)
    with replayed(stream, Y):  # There is no workspace for this stream yet.
        kernels.mirror(X, Y, stream=stream)
    X, Y = mirror_arrays(stream=stream)
    with replayed(stream, Y):
        kernels.mirror(X, Y, stream=new_stream())
    X, Y = mirror_arrays(stream=new_stream())
    Y.interface = {"stream": stream}
    with replayed(stream, Y):
        kernels.mirror(X, Y)


for scenario in arrays, overlap, devices, contexts, threads, streams:
    scenario()
