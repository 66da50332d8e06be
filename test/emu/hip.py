"""Runs kernels written in LLVM IR on libamdhip64.so."""

import ctypes
import subprocess
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import EMULATOR

Array = NDArray[Any]

# What every kernel's body may use. LLVM's parser declares the intrinsics.
KERNEL = """target triple = "amdgcn-amd-amdhsa"
@lds = external addrspace(3) global [0 x i8], align 16
define amdgpu_kernel void @k(ptr addrspace(1) %x, ptr addrspace(1) %y) {{
entry:
  %t = call i32 @llvm.amdgcn.workitem.id.x()
  %block = call i32 @llvm.amdgcn.workgroup.id.x()
  %xt = getelementptr i32, ptr addrspace(1) %x, i32 %t
  %yt = getelementptr i32, ptr addrspace(1) %y, i32 %t
{body}
  ret void
}}
{rest}
"""
FIRST_LINE = 9  # of the body


class HipError(Exception):
    """Its text is the error's name."""


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(EMULATOR / "libamdhip64.so"))
    loaded.hipGetErrorName.restype = c_char_p
    return loaded


def call(name: str, *arguments: Any) -> None:
    if status := getattr(library(), name)(*arguments):
        raise HipError(library().hipGetErrorName(status).decode())


def made(name: str, *arguments: Any) -> c_void_p:
    """The result of a call that gives it through its first argument."""
    handle = c_void_p()
    call(name, byref(handle), *arguments)
    return handle


def llvm_tool(name: str, *arguments: object, text: str | None = None) -> None:
    subprocess.run([f"{name}-22", *map(str, arguments)], input=text, text=True, check=True)


def kernel(body: str, rest: str = "") -> str:
    return KERNEL.format(body=body.strip("\n"), rest=rest)


def function(image: str | bytes) -> c_void_p:
    module = made("hipModuleLoadData", image.encode() if isinstance(image, str) else image)
    return made("hipModuleGetFunction", module, b"k")


def upload(data: Array) -> c_void_p:
    address = made("hipMalloc", c_size_t(data.nbytes))
    call("hipMemcpyHtoD", address, data.tobytes(), c_size_t(data.nbytes))
    return address


def download(address: c_void_p, like: Array) -> Array:
    data = np.empty(like.shape, like.dtype)
    call("hipMemcpyDtoH", c_void_p(data.ctypes.data), address, c_size_t(data.nbytes))
    return data


def launch(
    entry: c_void_p,
    *pointers: c_void_p,
    blocks: int = 1,
    threads: int = 64,
    lds: int = 4096,
    stream: c_void_p | None = None,
    cooperative: bool = False,
) -> None:
    each = (c_char_p * len(pointers))(*(bytes(c_uint64(pointer.value or 0)) for pointer in pointers))
    name = "hipModuleLaunchCooperativeKernel" if cooperative else "hipModuleLaunchKernel"
    call(name, entry, blocks, 1, 1, threads, 1, 1, lds, stream, each, None)


def run(image: str | bytes, x: Array | None = None, y: Array | None = None, **shape: Any) -> Array:
    """What `y` holds afterwards. By default `x` counts up and `y` starts as zeros, an i32 for each thread."""
    x = np.arange(1024, dtype=np.int32) if x is None else x
    y = np.zeros(shape.get("threads", 64), np.int32) if y is None else y
    pointers = upload(x), upload(y)
    try:
        launch(function(image), *pointers, **shape)
        return download(pointers[1], y)
    finally:
        library().hipDeviceSynchronize()  # Takes a fault off the device.
        for pointer in pointers:
            call("hipFree", pointer)
