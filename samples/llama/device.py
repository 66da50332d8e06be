"""What a Python program needs around Heddle if it has no PyTorch: a device, a compile, and arrays on the device."""

import contextlib
import ctypes
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def find_heddle() -> Path:
    """The compiler that $HEDDLE names, or else the one of this checkout or installed copy, or else the one on PATH."""
    here = Path(__file__).resolve().parent
    near = [here / "../../build/heddle", here / "../../../../bin/heddle", "heddle"]
    for candidate in [os.environ["HEDDLE"]] if os.environ.get("HEDDLE") else near:
        if found := shutil.which(str(candidate)):
            return Path(found).resolve()
    raise FileNotFoundError("cannot find the heddle compiler; build it, or set HEDDLE to its path")


def find_gpu() -> str:
    """The target that suits this machine's first GPU, or nothing."""
    with contextlib.suppress(OSError):
        cuda, major, minor = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_int()
        if not cuda.cuInit(0) and not cuda.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), 0):
            architecture = 10 * major.value + minor.value
            if architecture in (90, 100, 120):
                return f"sm_{architecture}a"
            if older := [each for each in (80, 86, 89) if each <= architecture]:  # Their code also runs on later GPUs.
                return f"sm_{older[-1]}"
    with contextlib.suppress(OSError):
        hip, properties = ctypes.CDLL("libamdhip64.so"), ctypes.create_string_buffer(4096)
        if not hip.hipGetDeviceProperties(properties, 0) and (found := re.search(rb"gfx9(0a|42|50)", properties.raw)):
            return found[0].decode()
    return ""


class Device:
    """The first GPU, or the emulator if there is none or if `emulate` names a target."""

    def __init__(self, emulate: str | None = None) -> None:
        self.heddle = find_heddle()
        # Another process looks, since a real driver that is loaded here would hide the emulator, which has its name.
        gpu = "" if emulate else subprocess.run([sys.executable, __file__], stdout=subprocess.PIPE).stdout.decode()
        self.target = gpu or emulate or "sm_90a"
        self.is_amd = self.target.startswith("gfx")
        library = "libamdhip64.so" if self.is_amd else "libcuda.so.1"
        if not gpu:
            os.environ["HEDDLE_EMU_TARGET"] = self.target
            os.environ.setdefault("HEDDLE_EMU_CHECKS", "off")
            built, installed = self.heddle.parent / "emu", self.heddle.parent / "../lib/heddle/emu"
            library = str((built if built.is_dir() else installed) / library)
        # The launcher finds the driver that is already loaded, and uses the context that is current.
        self.driver = ctypes.CDLL(library)
        self.call("cuInit", "hipInit", 0)
        if not self.is_amd:
            context = ctypes.c_void_p()
            self.call("cuDevicePrimaryCtxRetain", "", ctypes.byref(context), 0)
            self.call("cuCtxSetCurrent", "", context)
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", "hipDeviceGetName", name, len(name), 0)
        self.name = "the emulator" if hasattr(self.driver, "heddle_emu_progress") else name.value.decode()

    def call(self, cuda: str, hip: str, *arguments: Any) -> None:
        name = hip if self.is_amd else cuda
        if status := self.driver[name](*(ctypes.c_size_t(x) if isinstance(x, int) else x for x in arguments)):
            text = ctypes.c_char_p(b"unknown error")
            self.driver["hipDrvGetErrorString" if self.is_amd else "cuGetErrorString"](status, ctypes.byref(text))
            raise RuntimeError(f"{name} failed: {(text.value or b'').decode()} ({status})")

    def compile(self, source: Path, *flags: str, **constants: object) -> Any:
        """Returns the generated wrapper, a module with a function for each kernel."""
        with tempfile.TemporaryDirectory() as folder:
            wrapper, launcher, library = (Path(folder, name) for name in ("kernels.py", "kernels.c", "libkernels.so"))
            defines = [f"-D{name}={value}" for name, value in constants.items()]
            cc = shlex.split(os.environ.get("CC", "cc"))
            for command in (
                [self.heddle, source, "-t", self.target, *flags, *defines, "-o", launcher, "-o", wrapper],
                [*cc, "-shared", "-fPIC", launcher, "-o", library, "-ldl", "-lpthread"],
            ):
                if subprocess.run([str(word) for word in command]).returncode:
                    raise RuntimeError(f"cannot compile {source.name} for {self.target}")
            spec: Any = importlib.util.spec_from_file_location(wrapper.stem, wrapper)
            module = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> "Array":
        """The memory is held until the process ends."""
        layout, address = np.empty(shape, dtype), ctypes.c_uint64()
        self.call("cuMemAlloc_v2", "hipMalloc", ctypes.byref(address), layout.nbytes)
        return Array(self, address.value, layout)

    def array(self, values: NDArray[Any]) -> "Array":
        array = self.empty(values.shape, values.dtype)
        array.set(values)
        return array

    def synchronize(self) -> None:
        self.call("cuCtxSynchronize", "hipDeviceSynchronize")


@dataclass
class Array:
    """An array on the device, which a kernel takes through `__cuda_array_interface__`."""

    device: Device
    address: int
    layout: NDArray[Any]  # a host array that is never touched; NumPy works out the shapes and strides of views on it

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self.layout.__array_interface__, "data": (self.address, False)}

    def view(self, layout: NDArray[Any]) -> "Array":
        assert np.may_share_memory(layout, self.layout), "only a copy could have this layout"
        return replace(self, address=self.address + layout.ctypes.data - self.layout.ctypes.data, layout=layout)

    def __getitem__(self, index: Any) -> "Array":
        return self.view(self.layout[index])

    def reshape(self, *shape: int) -> "Array":
        return self.view(self.layout.reshape(shape))

    def swapaxes(self, first: int, second: int) -> "Array":
        return self.view(self.layout.swapaxes(first, second))

    def set(self, values: NDArray[Any]) -> None:
        assert self.layout.flags.c_contiguous and values.shape == self.layout.shape
        values = np.ascontiguousarray(values, self.layout.dtype)
        self.device.call("cuMemcpyHtoD_v2", "hipMemcpyHtoD", self.address, values.ctypes.data, values.nbytes)

    def get(self) -> NDArray[Any]:
        """Waits for the kernels that were launched before."""
        assert self.layout.flags.c_contiguous
        values = np.empty_like(self.layout)
        self.device.call("cuMemcpyDtoH_v2", "hipMemcpyDtoH", values.ctypes.data, self.address, values.nbytes)
        return values


if __name__ == "__main__":
    print(find_gpu(), end="")
