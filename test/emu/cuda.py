"""Runs kernels written in PTX on libcuda.so.1."""

import ctypes
import os
from ctypes import byref, c_uint32, c_uint64, c_void_p
from typing import Any

from calibrate.driver import LaunchAttribute, LaunchConfig, pointers_to
from emu.library import Array, Library, operands

LIBRARY = Library("libcuda.so.1", "cuGetErrorName", "cuMemAlloc_v2", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2")
call, made, number, download = LIBRARY.call, LIBRARY.made, LIBRARY.number, LIBRARY.download

# What every kernel's body may use. Each thread has a word of shared memory, and a partner in the next warp.
KERNEL = """.version 8.7
.target {target}
.address_size 64
{before} .visible .entry k(.param .u64 x, .param .u64 y, .param .align 64 .b8 map[128]) {directives}
{{
  .shared .align 1024 .b8 tile[8192];
  .shared .align 8 .b64 bar;
  .reg .pred %leader, %p<4>;
  .reg .b32 %t, %warp, %block, %tile, %own, %partner, %v, %r<16>;
  .reg .b64 %x, %y, %xt, %yt, %map, %d<4>;
  mov.u32 %t, %tid.x; shr.u32 %warp, %t, 5; mov.u32 %block, %ctaid.x; setp.eq.u32 %leader, %t, 0;
  mov.u32 %tile, tile; mad.lo.u32 %own, %t, 4, %tile; xor.b32 %partner, %own, 128;
  ld.param.u64 %x, [x]; mad.wide.u32 %xt, %t, 4, %x;
  ld.param.u64 %y, [y]; mad.wide.u32 %yt, %t, 4, %y;
  mov.u64 %map, map; cvta.param.u64 %map, %map;
{body}
  ret;
}}
"""
FIRST_LINE = 16  # of the body
RESULT = "st.global.b32 [%yt], %v;"


def start() -> None:
    """Reads HEDDLE_EMU_TARGET anew, and takes any fault off the device."""
    call("cuInit", 0)
    call("cuCtxSetCurrent", made("cuDevicePrimaryCtxRetain", 0))
    LIBRARY.functions.heddle_emu_recover()


def kernel(*lines: str, directives: str = "", before: str = "") -> str:
    """`before` holds the module's variables and functions."""
    target = os.environ.get("HEDDLE_EMU_TARGET", "sm_90a")
    return KERNEL.format(target=target, directives=directives, before=before, body="\n".join(lines))


def function(text: str) -> c_void_p:
    start()
    return made("cuModuleGetFunction", made("cuModuleLoadData", text.encode()), b"k")


def upload(data: Array) -> c_void_p:
    start()
    return LIBRARY.upload(data)


def tensor_map(
    address: int,
    sizes: tuple[int, ...] = (32, 32),
    strides: tuple[int, ...] = (128,),
    box: tuple[int, ...] = (32, 2),
    swizzle: int = 0,
    misalignment: int = 0,
    element: int = 3,
) -> bytes:
    """Innermost axis first. The driver's element 3 is a 32-bit integer."""
    room = ctypes.create_string_buffer(320)
    at = -ctypes.addressof(room) % 128 + misalignment
    tensor = element, len(sizes), c_void_p(address), (c_uint64 * 6)(*sizes), (c_uint64 * 6)(*strides)
    steps = (c_uint32 * 6)(*[1] * 6)
    call("cuTensorMapEncodeTiled", byref(room, at), *tensor, (c_uint32 * 6)(*box), steps, 0, swizzle, 0, 0)
    return room.raw[at : at + 128]


def launch(
    entry: c_void_p,
    x: c_void_p,
    y: c_void_p,
    encoded: bytes = bytes(128),
    blocks: int = 1,
    threads: int = 64,
    cluster: int = 0,
    cooperative: bool = False,
    dependent: bool = False,
    dynamic_bytes: int = 0,
    stream: c_void_p | None = None,
) -> None:
    chosen = [LaunchAttribute(2, (cooperative,)), LaunchAttribute(6, (dependent,))]
    chosen += [LaunchAttribute(4, (cluster, 1, 1))] * (cluster > 0)
    attributes = (LaunchAttribute * 3)(*chosen)
    config = LaunchConfig((blocks, 1, 1), (threads, 1, 1), dynamic_bytes, stream, attributes, len(chosen))
    call("cuLaunchKernelEx", byref(config), entry, pointers_to([bytes(x), bytes(y), encoded]), None)


def run(
    text: str, x: Array | None = None, y: Array | None = None, tensor: dict[str, Any] | None = None, **shape: Any
) -> Array:
    """What `y` holds afterwards.

    `tensor` holds arguments of `tensor_map`, and under "of" the name of the array that it describes.
    """
    x, y = operands(x, y, shape.get("threads", 64))
    pointers, layout = {"x": upload(x), "y": upload(y)}, dict(tensor or {})
    try:
        encoded = tensor_map(pointers[layout.pop("of", "x")].value or 0, **layout) if "[%map" in text else bytes(128)
        launch(function(text), pointers["x"], pointers["y"], encoded, **shape)
        return download(pointers["y"], y)
    finally:
        start()
        for pointer in pointers.values():
            call("cuMemFree_v2", pointer)
