"""The package on a GPU's driver, for which the emulator stands in, with no PyTorch. It has two devices."""

import ctypes
import os
from pathlib import Path
from typing import Any

import numpy as np

import heddle

TARGETS = os.environ["HEDDLE_EMU_TARGET"].split(",")
IS_HIP = TARGETS[0].startswith("gfx")
driver = ctypes.CDLL("libamdhip64.so" if IS_HIP else "libcuda.so.1")


def call(cuda: str, hip: str, *words: int) -> None:
    assert driver[hip if IS_HIP else cuda](*map(ctypes.c_size_t, words)) == 0


def get(cuda: str, hip: str, *words: int) -> int:
    word = ctypes.c_size_t()
    call(cuda, hip, ctypes.addressof(word), *words)
    return word.value


def use(device: int) -> None:
    call("cuCtxSetCurrent", "hipSetDevice", device if IS_HIP else get("cuDevicePrimaryCtxRetain", "", device))


class OnDevice:
    def __init__(self, array: Any) -> None:
        address = get("cuMemAlloc_v2", "hipMalloc", array.nbytes)
        call("cuMemcpyHtoD_v2", "hipMemcpyHtoD", address, array.ctypes.data, array.nbytes)
        self.__cuda_array_interface__ = array.__array_interface__ | {"data": (address, False)}


def download(array: Any) -> Any:
    interface = array.__cuda_array_interface__
    values = np.empty(interface["shape"], interface["typestr"])
    call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", values.ctypes.data, interface["data"][0], values.nbytes)
    return values


call("cuInit", "hipInit", 0)
kernels = heddle.load(Path(__file__).with_name("kernels.tile"))
for device in range(len(TARGETS)):
    for count in 70, 300, 70:
        use(device)
        X = OnDevice(x := np.arange(count, dtype=np.int32))
        use(0)
        made = kernels.spread(X)
        assert get("cuCtxGetDevice", "hipGetDevice") == 0
        use(device)
        backwards, evens = map(download, made)
        assert np.array_equal(backwards, x[::-1]) and np.array_equal(evens[:-1:2], x) and not evens[1::2].any()
