"""Launches one peer on the emulator, in a process of its own, and judges what comes back."""

import ctypes
import json
import os
import re
import signal
import struct
import sys
import tempfile
import traceback
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from harness import EMULATOR
from peers.build import built
from peers.specs import CudaSpec, TritonSpec

from .driver import Driver, DriverError, Launch, TensorMap, open_driver
from .problems import ELEMENTS, Array, Output, Problem, Random, mismatch

TIME_LIMIT_SECONDS = 300
SCALARS = {"i32": "i", "i64": "q", "fp32": "f"}
# Triton numbers three of the element types as tensormap.replace does, not as the driver does.
DRIVER_ELEMENTS = {8: 10, 9: 8, 10: 9}


def module_of(spec: TritonSpec | CudaSpec) -> str:
    """The text that the peer compiled."""
    suffix = "ll" if spec.target.startswith("gfx") else "ptx"
    return (built(spec) / f"kernel.{suffix}").read_text()


@dataclass(frozen=True)
class Case:
    name: str
    spec: TritonSpec | CudaSpec
    problem: Callable[[Random], Problem]

    @property
    def target(self) -> str:
        return self.spec.target

    def __str__(self) -> str:
        return f"{self.target}/{self.name}"

    def module(self) -> str:
        return module_of(self.spec)


@dataclass(frozen=True)
class Outcome:
    failure: str | None  # all that the run printed, if it failed
    executed: set[tuple[int, str]]  # (line, form), from the emulator's log
    digest: str = ""  # of the outputs' bits
    dispatches: list[dict[str, Any]] = field(default_factory=list)  # the statistics of each, if `stats` was set


def read_log(path: Path) -> set[tuple[int, str]]:
    rows = path.read_text().splitlines() if path.exists() else []
    return {(int(line), form) for line, form in (row.split("\t") for row in rows)}


def upload(driver: Driver, argument: Array | Output) -> int:
    data = argument.before if isinstance(argument, Output) else argument
    address = driver.allocate(contents(argument).nbytes)
    if data is not None:
        driver.write(address, data.tobytes())
    return address


def contents(argument: Array | Output) -> Array:
    """An array of the tensor's shape and type."""
    if isinstance(argument, Output):
        return np.empty(argument.want.shape, ELEMENTS[argument.element])
    return argument


def triton_descriptor(driver: Driver, tensor: Array, address: int, facts: Any) -> list[bytes]:
    """A descriptor is passed as its tensor map, then its sizes and strides."""
    strides = [int(np.prod(tensor.shape[axis + 1 :])) for axis in range(tensor.ndim)]
    encoded = TensorMap(
        element=DRIVER_ELEMENTS.get(facts["elem_type"], facts["elem_type"]),
        address=address,
        sizes=(tensor.shape[-1] * (2 if facts["fp4_padded"] else 1), *tensor.shape[-2::-1]),
        stride_bytes=tuple(stride * tensor.itemsize for stride in strides[-2::-1]),
        box=tuple(facts["block_size"][::-1]),
        swizzle=facts["swizzle"],
    )
    sizes = [struct.pack("i", size) for size in tensor.shape]
    return [driver.encode(encoded), *sizes, *(struct.pack("q", stride) for stride in strides)]


def triton_launch(driver: Driver, spec: TritonSpec, problem: Problem, values: list[Any]) -> Launch:
    facts = json.loads((built(spec) / "facts.json").read_text())
    maps, parameters = iter(facts["tensor_maps"]), []
    for kind, argument, value in zip(spec.types, problem.arguments, values, strict=True):
        if isinstance(argument, int | float):
            parameters.append(struct.pack(SCALARS[kind.partition(":")[0]], value))
        elif kind.startswith("tensordesc"):
            parameters += triton_descriptor(driver, contents(argument), value, next(maps))
        else:
            parameters.append(struct.pack("Q", value))
    grid = (problem.grid[0] * facts["cluster"], *problem.grid[1:])
    scratch_bytes = facts["scratch_bytes_per_block"] * int(np.prod(grid))
    hidden = [driver.allocate(scratch_bytes) if scratch_bytes else 0, 0]
    parameters += [struct.pack("Q", address) for address in hidden]
    return Launch(
        facts["entry"],
        grid,
        facts["threads"],
        facts["shared_bytes"],
        parameters,
        (facts["cluster"],),
        spec.config.get("launch_pdl", False),
    )


def cuda_launch(spec: CudaSpec, module: str, values: list[Any]) -> Launch:
    """Asks the peer's own host code. The two structures are those of peers/launch.h."""
    header = struct.Struct("9I")
    answer = ctypes.create_string_buffer(header.size + 4096)
    ctypes.CDLL(str(built(spec) / "host.so")).prepare(struct.pack("3Q4i", *values), answer)
    *shape, threads, shared_bytes, size = header.unpack_from(answer)
    parameter = answer.raw[header.size :][:size]
    entry = re.findall(r"\.entry (\w+)", module)[0]
    return Launch(entry, tuple(shape[:3]), threads, shared_bytes, [parameter], tuple(shape[3:]))


def result(driver: Driver, address: int, like: Array) -> Array:
    """Reads an output. What this prints becomes the outcome's digest."""
    data = driver.read(address, like.nbytes)
    os.write(1, b"%08x" % zlib.crc32(data))
    return np.frombuffer(data, like.dtype).reshape(like.shape)


def upload_all(driver: Driver, problem: Problem) -> list[Any]:
    """The arguments, with an address in place of each tensor."""
    return [each if isinstance(each, int | float) else upload(driver, each) for each in problem.arguments]


def launch_peer(driver: Driver, spec: TritonSpec | CudaSpec, module: str, problem: Problem) -> list[Any]:
    """Returns the arguments as they were passed."""
    values = upload_all(driver, problem)
    if isinstance(spec, TritonSpec):
        driver.run(module, triton_launch(driver, spec, problem, values))
    else:
        driver.run(module, cuda_launch(spec, module, values))
    return values


def launch_and_compare(case: Case, module: str) -> str | None:
    driver = open_driver(case.target, EMULATOR)
    problem = case.problem(np.random.default_rng(zlib.crc32(case.name.encode())))
    values = launch_peer(driver, case.spec, module, problem)
    for argument, address in zip(problem.arguments, values, strict=True):
        if isinstance(argument, Output):
            like = contents(argument)
            if why := mismatch(result(driver, int(address), like), argument.want, problem.tolerance):
                return f"wrong answer: {why}"
    return None


def isolated(work: Callable[[], str | None], target: str, **settings: object) -> Outcome:
    """Does `work` in a child, so that no fault outlives it. `seed=1` sets HEDDLE_EMU_SEED, and so on."""
    with tempfile.TemporaryDirectory() as folder:
        log, errors, digest, statistics = (Path(folder) / name for name in ["log", "errors", "digest", "statistics"])
        sys.stdout.flush()
        if not (child := os.fork()):
            os.dup2(os.open(errors, os.O_WRONLY | os.O_CREAT), 2)
            os.dup2(os.open(digest, os.O_WRONLY | os.O_CREAT), 1)
            settings |= {"target": target, "forms": log} | ({"stats": statistics} if settings.get("stats") else {})
            os.environ.update({f"HEDDLE_EMU_{name.upper()}": str(value) for name, value in settings.items()})
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(TIME_LIMIT_SECONDS)
            why: str | None = "interrupted"
            try:
                why = work()
            except DriverError as error:
                why = str(error)
            except Exception:
                why = f"the harness failed: {traceback.format_exc()}"
            finally:
                os.write(2, (why or "").encode())
                os._exit(why is not None)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        failure = re.sub(r"'_Z\w+'", "a C++ kernel", errors.read_text(errors="replace"))
        if status < 0:
            failure = f"killed by {signal.Signals(-status).name}\n{failure}"
        dispatches = list(map(json.loads, statistics.read_text().splitlines())) if statistics.exists() else []
        return Outcome(failure if status else None, read_log(log), digest.read_text(), dispatches)


def run(case: Case, module: str, **settings: object) -> Outcome:
    """Runs `module` in place of the peer's own text."""
    return isolated(lambda: launch_and_compare(case, module), case.target, **settings)


def estimate(work: Callable[[Driver], object], target: str, registers: str, figures: str = "") -> Outcome:
    """Has the emulator's clock estimate each dispatch that `work` makes. `figures` is HEDDLE_EMU_FIGURES."""

    def launch() -> None:
        work(open_driver(target, EMULATOR))

    return isolated(launch, target, stats=True, timing=1, registers=f"*={registers}", figures=figures)
