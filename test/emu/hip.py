"""Runs kernels written in LLVM IR on libamdhip64.so."""

import subprocess
from ctypes import c_void_p
from typing import Any

from calibrate.driver import pointers_to
from emu.library import Array, Library, operands

LIBRARY = Library("libamdhip64.so", "hipDrvGetErrorName", "hipMalloc", "hipMemcpyHtoD", "hipMemcpyDtoH")
call, made, number = LIBRARY.call, LIBRARY.made, LIBRARY.number
upload, download = LIBRARY.upload, LIBRARY.download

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


def llvm_tool(name: str, *arguments: object, text: str | None = None) -> None:
    subprocess.run([f"{name}-22", *map(str, arguments)], input=text, text=True, check=True)


def kernel(body: str, rest: str = "") -> str:
    return KERNEL.format(body=body.strip("\n"), rest=rest)


def function(image: str | bytes) -> c_void_p:
    module = made("hipModuleLoadData", image.encode() if isinstance(image, str) else image)
    return made("hipModuleGetFunction", module, b"k")


def launch(
    entry: c_void_p,
    *pointers: c_void_p,
    blocks: int = 1,
    threads: int = 64,
    lds: int = 4096,
    stream: c_void_p | None = None,
    cooperative: bool = False,
) -> None:
    each = pointers_to([bytes(pointer) for pointer in pointers])
    name = "hipModuleLaunchCooperativeKernel" if cooperative else "hipModuleLaunchKernel"
    call(name, entry, blocks, 1, 1, threads, 1, 1, lds, stream, each, None)


def run(image: str | bytes, x: Array | None = None, y: Array | None = None, **shape: Any) -> Array:
    """What `y` holds afterwards."""
    x, y = operands(x, y, shape.get("threads", 64))
    pointers = upload(x), upload(y)
    try:
        launch(function(image), *pointers, **shape)
        return download(pointers[1], y)
    finally:
        LIBRARY.functions.heddle_emu_recover()
        for pointer in pointers:
            call("hipFree", pointer)
