"""What the Python scenarios share: the wrapper of kernels.tile, the emulator's driver, and arrays in its memory."""

import copy
import ctypes
import importlib
import os
from typing import Any

kernels: Any = importlib.import_module("kernels")
IS_HIP = os.environ["HEDDLE_EMU_TARGET"].startswith("gfx")
driver = ctypes.CDLL("libamdhip64.so" if IS_HIP else "libcuda.so.1")
assert ctypes.CDLL("./libkernels.so").scale_load() == 0


def call(cuda: str, hip: str, *words: int) -> None:
    assert driver[hip if IS_HIP else cuda](*map(ctypes.c_size_t, words)) == 0


def get(cuda: str, hip: str, *words: int) -> int:
    """What a function gives through its first parameter."""
    word = ctypes.c_size_t()
    call(cuda, hip, ctypes.addressof(word), *words)
    return word.value


def new_stream() -> int:
    return get("cuStreamCreate", "hipStreamCreateWithFlags", 1)


class OnDevice:
    """A copy of a NumPy array, which offers one view of itself. `interface` adds to what it says of that."""

    def __init__(self, whole: Any, view: Any = ..., read_only: bool = False, **interface: Any) -> None:
        self.whole, self.read_only, self.interface, self.part = whole, read_only, interface, whole[view]
        self.address = get("cuMemAlloc_v2", "hipMalloc", whole.nbytes)
        call("cuMemcpyHtoD_v2", "hipMemcpyHtoD", self.address, whole.ctypes.data, whole.nbytes)

    @property
    def __cuda_array_interface__(self) -> Any:
        start = self.address + self.part.ctypes.data - self.whole.ctypes.data
        return self.part.__array_interface__ | {"data": (start, self.read_only)} | self.interface

    def view(self, part: Any) -> "OnDevice":
        """`part` is a view of the NumPy array."""
        other = copy.copy(self)
        other.part = part
        return other

    def get(self) -> Any:
        call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", self.whole.ctypes.data, self.address, self.whole.nbytes)
        return self.whole
