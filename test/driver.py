"""A GPU's driver through ctypes, for which the emulator stands in. HEDDLE_EMU_TARGET says whose."""

import ctypes
import os
from typing import Any

import numpy as np

TARGETS = os.environ["HEDDLE_EMU_TARGET"].split(",")
IS_HIP = TARGETS[0].startswith("gfx")
driver = ctypes.CDLL("libamdhip64.so" if IS_HIP else "libcuda.so.1")


def call(cuda: str, hip: str, *words: int) -> None:
    assert driver[hip if IS_HIP else cuda](*map(ctypes.c_size_t, words)) == 0, cuda


def get(cuda: str, hip: str, *words: int) -> int:
    word = ctypes.c_size_t()
    call(cuda, hip, ctypes.addressof(word), *words)
    return word.value


def use(device: int) -> None:
    call("cuCtxSetCurrent", "hipSetDevice", device if IS_HIP else get("cuDevicePrimaryCtxRetain", "", device))


def upload(array: Any, values: Any) -> None:
    address = array.__cuda_array_interface__["data"][0]
    call("cuMemcpyHtoD_v2", "hipMemcpyHtoD", address, values.ctypes.data, values.nbytes)


def download(array: Any) -> Any:
    interface = array.__cuda_array_interface__
    values = np.empty(interface["shape"], interface["typestr"])
    call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", values.ctypes.data, interface["data"][0], values.nbytes)
    return values


class OnDevice:
    def __init__(self, array: Any) -> None:
        address = get("cuMemAlloc_v2", "hipMalloc", max(array.nbytes, 1))
        self.__cuda_array_interface__ = array.__array_interface__ | {"data": (address, False)}
        upload(self, array)


call("cuInit", "hipInit", 0)
