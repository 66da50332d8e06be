"""Uses the Python wrapper of kernels.tile on the emulator, in a process of its own."""

import contextlib
import ctypes
import functools
import importlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest

kernels: Any = importlib.import_module("kernels")
IS_HIP = os.environ["HEDDLE_EMU_TARGET"].startswith("gfx")
driver = ctypes.CDLL("libamdhip64.so" if IS_HIP else "libcuda.so.1")
assert ctypes.CDLL("./libkernels.so").scale_load() == 0


def call(cuda: str, hip: str, *words: int) -> None:
    assert driver[hip if IS_HIP else cuda](*map(ctypes.c_size_t, words)) == 0


class OnDevice:
    """A copy of a NumPy array, which offers one view of itself."""

    def __init__(self, whole: Any, view: Any = ..., read_only: bool = False) -> None:
        self.whole, self.part, address = whole, whole[view], ctypes.c_size_t()
        call("cuMemAlloc_v2", "hipMalloc", ctypes.addressof(address), whole.nbytes)
        call("cuMemcpyHtoD_v2", "hipMemcpyHtoD", address.value, whole.ctypes.data, whole.nbytes)
        self.address, self.start = address.value, address.value + self.part.ctypes.data - whole.ctypes.data
        self.__cuda_array_interface__ = self.part.__array_interface__ | {"data": (self.start, read_only)}

    def get(self) -> Any:
        call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", self.whole.ctypes.data, self.address, self.whole.nbytes)
        return self.whole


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
        ("X must hold f32, not i4", kernels.scale, (OnDevice(numbers), 2, Y)),
        ("by must be a number", kernels.scale, (X, None, Y)),
        ("needs 2 dimension", kernels.scale, (OnDevice(x, 0), 2, Y)),
        ("M is 6 from X, but 3 from Y", kernels.scale, (OnDevice(x), 2, Y)),
        ("last dimension must be contiguous", kernels.scale, (OnDevice(x, np.s_[:, ::2]), 2, Y)),
        ("Y is read-only", kernels.scale, (X, 2, OnDevice(x, read_only=True))),
        ('a "zero" factor', kernels.scale, (X, 0, Y)),
        ("max_units is 4294967297, outside", functools.partial(kernels.scale, max_units=2**32 + 1), (X, 2, Y)),
        (r"needs the shape \(9,\)", kernels.mirror, (OnDevice(numbers), OnDevice(numbers))),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            function(*arguments)


def tensors() -> None:
    """PyTorch cannot run on the emulator, so this stands in for the little of it that the wrapper calls."""
    asked: list[object] = []

    class Tensor:
        is_cuda, device = True, "cuda:0"

        def __init__(self, array: Any) -> None:
            self.copy, self.shape, self.dtype = OnDevice(array), array.shape, f"torch.{array.dtype}"

        def data_ptr(self) -> int:
            return self.copy.address

        def stride(self) -> tuple[int, ...]:
            return (1,)

    @contextlib.contextmanager
    def record(what: object) -> Iterator[None]:
        asked.append(what)
        yield

    stream = ctypes.c_size_t()
    call("cuStreamCreate", "hipStreamCreateWithFlags", ctypes.addressof(stream), 0)
    current = types.SimpleNamespace(cuda_stream=stream.value)
    torch: Any = types.SimpleNamespace(
        Tensor=Tensor,
        uint8=np.uint8,
        empty=lambda size, dtype, device: Tensor(np.full(size, 255, dtype)),
        cuda=types.SimpleNamespace(device=record, stream=record, current_stream=lambda: current, ExternalStream=int),
    )
    sys.modules["torch"] = torch
    Y = Tensor(np.zeros(4, np.int32))
    kernels.mirror(Tensor(np.arange(3, dtype=np.int32)), Y)
    assert Y.copy.get().tolist() == [4, 2, 0, 0] and asked == ["cuda:0", stream.value]
    Y.is_cuda, Y.device = False, "cpu"
    with pytest.raises(ValueError, match="X is on cpu"):
        kernels.mirror(Y, Y)


arrays()
tensors()
