"""The few driver calls that a launch takes, through ctypes. Nothing here knows of the emulator."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Dimensions = tuple[int, ...]


class DriverError(Exception):
    """A driver call failed. The driver has already said why on standard error."""


@dataclass(frozen=True)
class Launch:
    entry: str
    grid: Dimensions  # in blocks; x first
    threads: int
    shared_bytes: int
    parameters: list[bytes]
    cluster: Dimensions = (1,)
    dependent: bool = False  # may overlap the launch before


@dataclass(frozen=True)
class TensorMap:
    """The arguments of cuTensorMapEncodeTiled, innermost axis first."""

    element: int
    address: int
    sizes: Dimensions
    stride_bytes: Dimensions
    box: Dimensions
    swizzle: int


def three(dimensions: Dimensions) -> Dimensions:
    return (*dimensions, 1, 1)[:3]


def as_bytes(module: str | bytes) -> bytes:
    return module.encode() if isinstance(module, str) else module


def pointers_to(parameters: list[bytes]) -> Any:
    """The `void **` of a launch. It keeps the parameters alive."""
    return (ctypes.c_char_p * len(parameters))(*parameters)


class LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_uint64), ("value", c_uint32 * 16))


class LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("attribute_count", c_uint32),
    )


class Driver(ABC):
    """A GPU with a current context."""

    library: ctypes.CDLL
    # What the vendor calls these.
    ALLOCATE: str
    COPY_IN: str
    COPY_OUT: str
    COPY: str
    SYNCHRONIZE: str

    def call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self.library, name)(*arguments):
            raise DriverError(f"{name} returned {status}")

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self.call(self.ALLOCATE, byref(address), c_size_t(size))
        return address.value

    def write(self, address: int, data: bytes) -> None:
        self.call(self.COPY_IN, c_uint64(address), data, c_size_t(len(data)))

    def read(self, address: int, size: int) -> bytes:
        data = ctypes.create_string_buffer(size)
        self.call(self.COPY_OUT, data, c_uint64(address), c_size_t(size))
        return data.raw

    def copy(self, to: int, origin: int, size: int) -> None:
        """Enqueues it on the null stream."""
        self.call(self.COPY, c_uint64(to), c_uint64(origin), c_size_t(size), None)

    def encode(self, tensor: TensorMap) -> bytes:
        raise DriverError("this driver has no tensor maps")

    @abstractmethod
    def load(self, module: str | bytes, launch: Launch) -> Callable[[], None]:
        """Loads text or a binary, and returns what enqueues one launch on the null stream."""

    def synchronize(self) -> None:
        self.call(self.SYNCHRONIZE)

    def run(self, module: str | bytes, launch: Launch) -> None:
        self.load(module, launch)()
        self.synchronize()


class Cuda(Driver):
    ALLOCATE, COPY_IN, COPY_OUT = "cuMemAlloc_v2", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2"
    COPY, SYNCHRONIZE = "cuMemcpyDtoDAsync_v2", "cuCtxSynchronize"
    MAX_DYNAMIC_SHARED_SIZE_BYTES = 8
    CLUSTER_DIMENSION, PROGRAMMATIC_STREAM_SERIALIZATION = 4, 6

    def __init__(self, folder: Path) -> None:
        # Global, so that a peer's host code finds cuTensorMapEncodeTiled here.
        self.library = ctypes.CDLL(str(folder / "libcuda.so.1"), ctypes.RTLD_GLOBAL)
        device, context = c_int(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        self.call("cuDevicePrimaryCtxRetain", byref(context), device)
        self.call("cuCtxSetCurrent", context)

    def encode(self, tensor: TensorMap) -> bytes:
        room = ctypes.create_string_buffer(256)
        aligned = -ctypes.addressof(room) % 128
        rank = len(tensor.sizes)
        sizes, strides = (c_uint64 * 5)(*tensor.sizes), (c_uint64 * 5)(*tensor.stride_bytes)
        box, steps = (c_uint32 * 5)(*tensor.box), (c_uint32 * 5)(*[1] * rank)
        tensor_arguments = tensor.element, rank, c_void_p(tensor.address), sizes, strides
        box_arguments = box, steps, 0, tensor.swizzle, 0, 0
        self.call("cuTensorMapEncodeTiled", byref(room, aligned), *tensor_arguments, *box_arguments)
        return room.raw[aligned : aligned + 128]

    def load(self, module: str | bytes, launch: Launch) -> Callable[[], None]:
        loaded, function = c_void_p(), c_void_p()
        self.call("cuModuleLoadData", byref(loaded), as_bytes(module))
        self.call("cuModuleGetFunction", byref(function), loaded, launch.entry.encode())
        limit = self.MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.call("cuFuncSetAttribute", function, limit, launch.shared_bytes)
        config = LaunchConfig(three(launch.grid), (launch.threads, 1, 1), launch.shared_bytes)
        chosen = [LaunchAttribute(self.CLUSTER_DIMENSION, three(launch.cluster))] * (max(launch.cluster) > 1)
        chosen += [LaunchAttribute(self.PROGRAMMATIC_STREAM_SERIALIZATION, (1,))] * launch.dependent
        config.attributes, config.attribute_count = (LaunchAttribute * 2)(*chosen), len(chosen)
        return partial(self.call, "cuLaunchKernelEx", byref(config), function, pointers_to(launch.parameters), None)


class Hip(Driver):
    ALLOCATE, COPY_IN, COPY_OUT = "hipMalloc", "hipMemcpyHtoD", "hipMemcpyDtoH"
    COPY, SYNCHRONIZE = "hipMemcpyDtoDAsync", "hipDeviceSynchronize"

    def __init__(self, folder: Path) -> None:
        self.library = ctypes.CDLL(str(folder / "libamdhip64.so"))
        self.call("hipInit", 0)

    def load(self, module: str | bytes, launch: Launch) -> Callable[[], None]:
        loaded, function = c_void_p(), c_void_p()
        self.call("hipModuleLoadData", byref(loaded), as_bytes(module))
        self.call("hipModuleGetFunction", byref(function), loaded, launch.entry.encode())
        shape = *three(launch.grid), launch.threads, 1, 1, launch.shared_bytes
        return partial(self.call, "hipModuleLaunchKernel", function, *shape, None, pointers_to(launch.parameters), None)


def open_driver(target: str, folder: Path) -> Driver:
    return Hip(folder) if target.startswith("gfx") else Cuda(folder)
