"""Calls into one of the emulator's drivers, in the tests' own process."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

from calibrate.driver import DriverError
from harness import EMULATOR

Array = NDArray[Any]


@dataclass(frozen=True)
class Library:
    """A file, and what it calls four functions that both drivers have."""

    file: str
    name_error: str
    allocate: str
    copy_in: str
    copy_out: str

    @cached_property
    def functions(self) -> ctypes.CDLL:
        return ctypes.CDLL(str(EMULATOR / self.file))

    def call(self, name: str, *arguments: Any) -> None:
        """A failure raises a DriverError with the error's name."""
        if status := getattr(self.functions, name)(*arguments):
            text = c_char_p()
            getattr(self.functions, self.name_error)(status, byref(text))
            raise DriverError((text.value or b"").decode())

    def made(self, name: str, *arguments: Any) -> c_void_p:
        """The handle that a call gives through its first argument."""
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle

    def number(self, name: str, *arguments: Any) -> int:
        """The int that a call gives through its first argument."""
        value = c_int()
        self.call(name, byref(value), *arguments)
        return value.value

    def upload(self, data: Array) -> c_void_p:
        address = self.made(self.allocate, c_size_t(data.nbytes))
        self.call(self.copy_in, address, data.tobytes(), c_size_t(data.nbytes))
        return address

    def download(self, address: c_void_p, like: Array) -> Array:
        data = np.empty(like.shape, like.dtype)
        self.call(self.copy_out, c_void_p(data.ctypes.data), address, c_size_t(data.nbytes))
        return data


def operands(x: Array | None, y: Array | None, threads: int) -> tuple[Array, Array]:
    """A kernel's two tensors. By default `x` counts up and `y` starts as zeros, a word for each thread."""
    return np.arange(1024, dtype=np.int32) if x is None else x, np.zeros(threads, np.int32) if y is None else y


def refused(error: str, work: Callable[..., object], *arguments: Any, **keywords: Any) -> None:
    """The work must fail, with an error whose name matches."""
    with pytest.raises(DriverError, match=error):
        work(*arguments, **keywords)


def fault(capfd: pytest.CaptureFixture[str], work: Callable[..., object], *arguments: Any, **keywords: Any) -> str:
    """What the emulator says of work that it must stop."""
    refused(".", work, *arguments, **keywords)
    return capfd.readouterr().err
