"""Times launches between the driver's events, with cold caches, and reads the clocks that the GPU ran at."""

import contextlib
import ctypes
import functools
import statistics
from collections.abc import Callable
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path

import numpy as np

from calibrate.driver import Driver, DriverError, Hip

from .buffers import Buffer

WARM_UP_LAUNCHES, TIMED_LAUNCHES = 2, 11  # in each round
CACHE_BYTES = 512 << 20  # more than any GPU's last cache
# CUDA's name and HIP's, of functions that take the same parameters.
FUNCTIONS = {
    "fill": ("cuMemsetD8Async", "hipMemsetD8Async"),
    "new_event": ("cuEventCreate", "hipEventCreateWithFlags"),
    "record": ("cuEventRecord", "hipEventRecord"),
    "await_event": ("cuEventSynchronize", "hipEventSynchronize"),
    "elapsed": ("cuEventElapsedTime", "hipEventElapsedTime"),
    "attribute": ("cuDeviceGetAttribute", "hipDeviceGetAttribute"),
    "version": ("cuDriverGetVersion", "hipDriverGetVersion"),
    "bus_id": ("cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId"),
}
CUDA_UNITS_ATTRIBUTE, HIP_UNITS_ATTRIBUTE = 16, 63
NVML_SM_CLOCK, NVML_MEMORY_CLOCK = 1, 2


class Stopwatch:
    def __init__(self, driver: Driver, flush: Callable[..., object], rehearsal: bool) -> None:
        self.driver, self.is_amd = driver, isinstance(driver, Hip)
        # A rehearsal makes each of the same calls, but spares the emulator the repetition.
        self.cache_bytes, self.warm_up, timed = (
            (256, 0, 1) if rehearsal else (CACHE_BYTES, WARM_UP_LAUNCHES, TIMED_LAUNCHES)
        )
        self.cache = Buffer.make(driver, "i4", (self.cache_bytes // 4,), np.zeros(1 << 20))
        self.flush = functools.partial(flush, X=self.cache, seen=Buffer.make(driver, "i4", (1,), np.zeros(1)))
        self.events = [(self.new_event(), self.new_event()) for _ in range(self.warm_up + timed)]

    def call(self, function: str, *arguments: object) -> None:
        self.driver.call(FUNCTIONS[function][self.is_amd], *arguments)

    def new_event(self) -> c_void_p:
        event = c_void_p()
        self.call("new_event", byref(event), 0)
        return event

    def zero(self, address: int, size: int) -> None:
        self.call("fill", c_uint64(address), 0, c_size_t(size), None)

    def describe(self) -> dict[str, int]:
        units, version = c_int(), c_int()
        self.call("attribute", byref(units), HIP_UNITS_ATTRIBUTE if self.is_amd else CUDA_UNITS_ATTRIBUTE, 0)
        self.call("version", byref(version))
        return {"units": units.value, "driver": version.value}

    def clocks(self) -> list[int] | None:
        """Those of the SMs or CUs and of memory, in MHz, if the machine tells."""
        with contextlib.suppress(AttributeError, DriverError, OSError, StopIteration, ValueError):
            bus_id = ctypes.create_string_buffer(32)
            self.call("bus_id", bus_id, len(bus_id), 0)
            return (amd_clocks if self.is_amd else nvidia_clocks)(bus_id.value)
        return None

    def one_round(self, launch: Callable[[], object]) -> tuple[float, list[int] | None]:
        """The median seconds of a launch, and the clocks half way through the round.

        Flushing the cache also keeps the GPU busy while a launch is enqueued, so the host's time is not counted.
        """
        for _ in self.events:  # These give the host a head start, in case it is slower than one flush.
            self.zero(self.cache.address, self.cache_bytes)
        for start, stop in self.events:
            self.flush()
            self.call("record", start, None)
            launch()
            self.call("record", stop, None)
        self.call("await_event", self.events[len(self.events) // 2][0])
        clocks = self.clocks()
        self.driver.synchronize()
        return statistics.median(self.seconds(*pair) for pair in self.events[self.warm_up :]), clocks

    def seconds(self, start: c_void_p, stop: c_void_p) -> float:
        milliseconds = c_float()
        self.call("elapsed", byref(milliseconds), start, stop)
        return milliseconds.value / 1000


def amd_clocks(bus_id: bytes) -> list[int]:
    sensors = next(Path("/sys/bus/pci/devices", bus_id.decode().lower(), "hwmon").iterdir())
    return [int((sensors / f"freq{number}_input").read_text()) // 10**6 for number in (1, 2)]


def nvidia_clocks(bus_id: bytes) -> list[int]:
    nvml, device, clocks = open_nvml(), c_void_p(), [c_uint(), c_uint()]
    failed = nvml.nvmlDeviceGetHandleByPciBusId_v2(bus_id, byref(device))
    for kind, clock in zip((NVML_SM_CLOCK, NVML_MEMORY_CLOCK), clocks):
        if failed or nvml.nvmlDeviceGetClockInfo(device, kind, byref(clock)):
            raise OSError("NVML does not give the clocks")
    return [clock.value for clock in clocks]


@functools.cache
def open_nvml() -> ctypes.CDLL:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    nvml.nvmlInit_v2()
    return nvml
