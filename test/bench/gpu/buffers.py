"""A problem's tensors on the GPU: random contents, and the comparison of what two contestants wrote."""

from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from calibrate.driver import Driver
from calibrate.problems import Array

# Random values repeat with this period, so that gigabytes cost no more to make than megabytes. It is a prime, so no
# two rows or tiles are alike.
PERIOD = 4194301
RUNS, RUN = 257, 8192  # of elements that are compared
SMALL_INTEGERS = 64
# Of an element's size plus a typical one's. Both sides round, and sum in their own order.
TOLERANCES = {1: 0.26, 2: 0.04, 4: 0.04, 8: 1e-9}


def is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub"


@dataclass(frozen=True)
class Buffer:
    """A kernel's wrapper takes it through `__cuda_array_interface__`."""

    driver: Driver
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    contents: Array  # flat; repeated to fill the buffer

    @classmethod
    def make(cls, driver: Driver, dtype: Any, shape: tuple[int, ...], contents: Array) -> "Buffer":
        address = driver.allocate(int(np.prod(shape)) * np.dtype(dtype).itemsize)
        buffer = cls(driver, address, np.dtype(dtype), shape, np.ravel(contents).astype(dtype))
        buffer.reset()
        return buffer

    @property
    def size(self) -> int:
        return int(np.prod(self.shape)) * self.dtype.itemsize

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        is_numpys = self.dtype.type.__module__ != ml_dtypes.__name__
        code = self.dtype.str if is_numpys else f"<u{self.dtype.itemsize}"
        return {"shape": self.shape, "typestr": code, "data": (self.address, False), "version": 2}

    def reset(self) -> None:
        """Uploads one period, and doubles it on the GPU."""
        data = self.contents.tobytes()[: self.size]
        self.driver.write(self.address, data)
        done = len(data)
        while done < self.size:
            self.driver.copy(self.address + done, self.address, min(done, self.size - done))
            done *= 2

    def read(self) -> Array:
        return np.frombuffer(self.driver.read(self.address, self.size), self.dtype)

    def sample(self) -> Array:
        """All of a small buffer, or runs that are spread over a large one, from its start to its end."""
        count, width = self.size // self.dtype.itemsize, self.dtype.itemsize
        if count <= RUNS * RUN:
            return self.read().astype(np.float64)
        starts = np.linspace(0, count - RUN, RUNS).astype(int).tolist()
        data = b"".join(self.driver.read(self.address + start * width, RUN * width) for start in starts)
        return np.frombuffer(data, self.dtype).astype(np.float64)


def random_contents(rng: np.random.Generator, dtype: Any, shape: tuple[int, ...]) -> Array:
    count, dtype = min(int(np.prod(shape)), PERIOD), np.dtype(dtype)
    if not is_integer(dtype):
        return rng.standard_normal(count, np.float32)
    return rng.integers(256 if dtype.itemsize == 1 else SMALL_INTEGERS, size=count)


def difference(got: Array, wanted: Array, dtype: np.dtype[Any]) -> str | None:
    """Of two samples. What is not finite must be equal, and so must integers."""
    finite = np.isfinite(wanted)
    if not wanted[finite].any():
        return "the first contestant wrote only zeros and NaNs, so the comparison shows nothing"
    tolerance = 0 if is_integer(dtype) else TOLERANCES[dtype.itemsize]
    with np.errstate(invalid="ignore"):
        near = finite & (np.abs(got - wanted) <= tolerance * (np.abs(wanted) + np.sqrt(np.mean(wanted[finite] ** 2))))
    wrong = np.flatnonzero(~(near | (got == wanted) | (np.isnan(got) & np.isnan(wanted))))
    if not wrong.size:
        return None
    return f"{wrong.size} of {got.size} elements compared differ, such as {got[wrong[0]]:g} for {wanted[wrong[0]]:g}"
