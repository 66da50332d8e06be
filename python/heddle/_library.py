"""libheddle, as heddle.h declares it."""

import ctypes
import functools
import json
import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ._arrays import _Argument
from ._files import LIBRARIES, cached, entry_path
from ._outputs import Output

WRONG_TYPE, WRONG_VALUE, COMPILE_FAILED, RUN_FAILED, NEEDS_WORKSPACE, INTERNAL_ERROR = range(1, 7)
ON_REFERENCE, ON_EMULATOR, ON_GPU = range(3)
NVIDIA, AMD = range(2)
CURRENT_DEVICE = -1
USUAL_TARGET = "sm_90a"


class CompileError(Exception):
    """A program does not compile. The text is the compiler's diagnostics."""

    __module__ = "heddle"


class CompileWarning(UserWarning):
    """What the compiler says of a program that does compile."""

    __module__ = "heddle"


class CSource(ctypes.Structure):
    _fields_ = (
        ("path", ctypes.c_char_p),
        ("text", ctypes.c_char_p),
        ("length", ctypes.c_size_t),
        ("options", ctypes.POINTER(ctypes.c_char_p)),
    )


class Bytes(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("length", ctypes.c_size_t))


class Launch(ctypes.Structure):
    _fields_ = (
        ("device", ctypes.c_int),
        ("stream", ctypes.c_void_p),
        ("max_units", ctypes.c_int32),
        ("workspace", ctypes.c_void_p),
        ("workspace_bytes", ctypes.c_size_t),
    )


library = ctypes.CDLL(str(LIBRARIES / "libheddle.so"))
library.heddle_messages.restype = library.heddle_version.restype = ctypes.c_char_p
library.heddle_driver.restype = ctypes.c_void_p
free = ctypes.CDLL(None).free


def version() -> str:
    return str(library.heddle_version().decode())


def messages() -> str:
    return str(library.heddle_messages().decode(errors="replace").rstrip())


def check(status: int) -> None:
    if status:
        kinds = {WRONG_TYPE: TypeError, WRONG_VALUE: ValueError, RUN_FAILED: RuntimeError}
        raise kinds.get(status, CompileError)(messages().removeprefix("heddle: error: "))


def bytes_from(function: Any, *arguments: object) -> bytes:
    out = Bytes()
    check(function(*arguments, ctypes.byref(out)))
    try:
        return ctypes.string_at(out.data, out.length)
    finally:
        free(ctypes.c_void_p(out.data))


def target_of(vendor: int, device: int) -> str:
    name = ctypes.c_char_p()
    check(library.heddle_target_of(vendor, device, ctypes.byref(name)))
    return (name.value or b"").decode()


@dataclass(frozen=True)
class Source:
    """A program, and the options to compile it with."""

    path: str
    text: bytes
    options: tuple[str, ...]

    def with_options(self, *options: str) -> "Source":
        return replace(self, options=self.options + options)

    def with_constants(self, constants: Mapping[str, str]) -> "Source":
        return self.with_options(*(f"-D{name}={value}" for name, value in constants.items()))

    def in_c(self) -> Any:
        options = (ctypes.c_char_p * (len(self.options) + 1))(*map(os.fsencode, self.options))
        return ctypes.byref(CSource(os.fsencode(self.path), self.text, len(self.text), options))

    def describe(self) -> Any:
        return json.loads(bytes_from(library.heddle_describe, self.in_c()))


class Code:
    """One kernel, compiled for one place."""

    def __init__(self, function: Any, *arguments: object) -> None:
        """The function gives the handle through its last parameter."""
        self.handle = ctypes.c_void_p()
        check(function(*arguments, ctypes.byref(self.handle)))
        weakref.finalize(self, library.heddle_free, self.handle).atexit = False
        said = messages()
        self.address = self.handle.value
        self.parameters = json.loads(bytes_from(library.heddle_signature, self.handle))
        if said:
            warnings.warn(said, CompileWarning, stacklevel=1)

    @functools.cached_property
    def outputs(self) -> dict[int, Output]:
        return {i: Output(self.parameters, i) for i, each in enumerate(self.parameters) if each["access"] == "out"}

    def launch(self, arguments: Sequence[_Argument], launch: Launch, workspace: Callable[[int], int] = int) -> None:
        words = self.handle, (_Argument * len(arguments))(*arguments), len(arguments), ctypes.byref(launch)
        if (status := library.heddle_launch(*words)) == NEEDS_WORKSPACE:
            launch.workspace = workspace(launch.workspace_bytes)
            status = library.heddle_launch(*words)
        check(status)


def compile_kernel(source: Source, name: str, place: int, target: str) -> Code:
    source = source.with_options(f"-k{name}", f"-t{target}")
    if place == ON_REFERENCE:  # There is no code to keep.
        return Code(library.heddle_compile, source.in_c(), place)
    key = source.describe()["key"]

    def make() -> tuple[Code, bytes | None]:
        code = Code(library.heddle_compile, source.in_c(), place)
        is_unedited = source.describe()["key"] == key  # An import may have changed meanwhile.
        return code, bytes_from(library.heddle_save, code.handle) if is_unedited else None

    def restore(data: bytes) -> Code:
        return Code(library.heddle_restore, data, ctypes.c_size_t(len(data)))

    return cached(entry_path(name, "code", key, place), restore, make)


def host_place(setting: str) -> tuple[int, str]:
    """Where HEDDLE_ON sends arrays in the host's memory, and as which target."""
    name, _, target = setting.partition(":")
    if name == "gpu" and not target:
        return ON_GPU, target_of(
            AMD if not library.heddle_driver(NVIDIA) and library.heddle_driver(AMD) else NVIDIA, CURRENT_DEVICE
        )
    if name not in ("ref", "emu"):
        raise ValueError(f"HEDDLE_ON takes ref, emu, ref:TARGET, emu:TARGET or gpu, not '{setting}'")
    return ON_REFERENCE if name == "ref" else ON_EMULATOR, target or USUAL_TARGET


def host_setting() -> str:
    return os.environ.get("HEDDLE_ON") or "ref"
