"""Estimates one workload on one target, for Heddle and for each rival. The rivals' estimates are kept in $PEERS."""

import hashlib
import json
import math
import os
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from calibrate.launch import Outcome, estimate, module_of
from harness import HEDDLE, ROOT
from peers.build import PEERS, folder_for
from peers.registers import registers_of
from peers.specs import CudaSpec

from ..process import Failed, output_of
from .launches import cutlass_for, launch_cutlass, launch_step, registers
from .workload import Candidate, Workload

FIGURES = os.environ.get("HEDDLE_EMU_FIGURES", "")
NEAR = 1.1
CPU_SECONDS = 120  # for one of Heddle's estimates, so that a hang costs only its row


@dataclass(frozen=True)
class Estimate:
    label: str
    seconds: float = 0
    floor_seconds: float = 0
    limit: str = ""  # what binds, in the longest launch
    failure: str = ""
    clock: str = ""  # a digest of the emulator that made it


@dataclass(frozen=True)
class Contest:
    workload: Workload
    target: str
    heddle: Estimate
    triton: list[Estimate]
    cutlass: list[Estimate]


@cache
def clock() -> str:
    sources = (path.read_bytes() for path in sorted((ROOT / "src/emu").rglob("*.[ch]")))
    return hashlib.sha256(b"".join([FIGURES.encode(), *sources])).hexdigest()[:16]


def total(label: str, dispatches: list[dict[str, Any]]) -> Estimate:
    seconds, floor = (sum(each[key] for each in dispatches) for key in ("seconds", "floor_seconds"))
    return Estimate(label, seconds, floor, max(dispatches, key=lambda each: each["seconds"])["limit"], clock=clock())


def estimate_heddle(workload: Workload, target: str) -> Estimate:
    values = [f"{name}={value}" for name, value in workload.sizes.items()]
    with tempfile.TemporaryDirectory() as work:
        for name, tensor in workload.tensors.items():
            if tensor.values:
                np.save(f"{work}/{name}.npy", tensor.values())
                values.append(f"{name}={work}/{name}.npy")
        command = [HEDDLE, "estimate", ROOT / workload.source, *workload.options(target), "--json", *values]
        try:
            printed = output_of(["prlimit", f"--cpu={CPU_SECONDS}", *command])
        except Failed as failure:
            return Estimate("", failure=str(failure))
    return total("", [json.loads(line) for line in printed.splitlines() if line.startswith("{")])


def kept(label: str, key: object, launches: Callable[[], list[Outcome]], any_clock: bool) -> Estimate:
    """Makes the estimate unless this emulator has already, or with `any_clock` another."""
    path = PEERS / "estimates" / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.json"
    if path.exists():
        known = Estimate(**json.loads(path.read_text()))
        if known.clock == clock() or (any_clock and not known.failure):
            return known
    try:
        outcomes = launches()
        failure = next(filter(None, (outcome.failure for outcome in outcomes)), None)
    except Exception as error:  # Triton has no one type for a kernel that it cannot compile.
        failure = f"{type(error).__name__}: {error}"
    if failure:
        known = Estimate(label, failure=failure, clock=clock())
    else:
        known = total(label, [dispatch for outcome in outcomes for dispatch in outcome.dispatches])
    path.parent.mkdir(exist_ok=True)
    fresh = path.with_suffix(f".{os.getpid()}")
    fresh.write_text(json.dumps(asdict(known)))
    fresh.replace(path)
    return known


def estimate_triton(workload: Workload, target: str, candidate: Candidate, any_clock: bool) -> Estimate:
    known = workload.tensors | candidate.extra
    specs = [step.spec(target, known) for step in candidate.steps]

    def launches() -> list[Outcome]:
        return [
            estimate(partial(launch_step, step, target, known), target, registers(spec), FIGURES)
            for step, spec in zip(candidate.steps, specs)
        ]

    key = workload.name, known, candidate.steps, [folder_for(spec).name for spec in specs]
    return kept(candidate.label, key, launches, any_clock)


def estimate_cutlass(workload: Workload, spec: CudaSpec, any_clock: bool) -> Estimate:
    def launches() -> list[Outcome]:
        work = partial(launch_cutlass, spec, workload)
        return [estimate(work, spec.target, registers_of(module_of(spec), spec.target), FIGURES)]

    return kept("", (workload.sizes, folder_for(spec).name), launches, any_clock)


def tune_triton(workload: Workload, target: str, any_clock: bool) -> list[Estimate]:
    """After a change to the emulator, the points that were far behind are not estimated anew."""
    grid = list(workload.candidates(target))
    found = [estimate_triton(workload, target, each, any_clock=True) for each in grid]
    shortest = math.inf
    for index in sorted(range(len(grid)), key=lambda index: found[index].seconds):
        if found[index].seconds < NEAR * shortest:
            found[index] = estimate_triton(workload, target, grid[index], any_clock)
            shortest = shortest if found[index].failure else min(shortest, found[index].seconds)
    return found


def hold_contest(workload: Workload, target: str, any_clock: bool) -> Contest:
    triton = tune_triton(workload, target, any_clock)
    cutlass = [estimate_cutlass(workload, spec, any_clock)] if (spec := cutlass_for(workload, target)) else []
    return Contest(workload, target, estimate_heddle(workload, target), triton, cutlass)
