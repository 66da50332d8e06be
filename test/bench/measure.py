"""Measures one workload on one target, for Heddle and for each peer."""

import json
import os
import pickle
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path

from calibrate import lapses, launch, problems
from calibrate.cases import cutlass_cases, tuned_case
from harness import BUILD, HEDDLE
from peers.build import HAS_NVCC, built, nvcc_command
from peers.specs import CudaSpec

from .compile_peer import triton_spec
from .machine_code import MachineCode, listing_of, read_machine_code
from .process import Command, Cost, Failed, cost_once, costs_of, output_of
from .workloads import Workload

LISTINGS = BUILD / "bench"
# Triton is given the same one, through the variable.
PTXAS = os.environ.setdefault(
    "HEDDLE_PTXAS", shutil.which("ptxas") or f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin/ptxas"
)


@dataclass(frozen=True)
class Traffic:
    conflicts: float  # wavefronts beyond the fewest possible, as a share of all
    sectors: float  # bytes in the sectors touched, over the bytes asked for


@dataclass(frozen=True)
class Build:
    name: str
    listing: str
    code: MachineCode
    traffic: Traffic | None  # none if the emulator's run failed
    cost: Cost | None = None


@dataclass
class Row:
    workload: Workload
    target: str
    heddle: Build
    own_passes: Cost  # a process that stops before LLVM
    assembly: Cost  # one that stops at PTX, or at AMD's assembly
    notes: list[str]  # of ptxas, such as "C7510"
    peers: list[Build] = field(default_factory=list)


def is_amd(target: str) -> bool:
    return target.startswith("gfx")


def traffic_of(run: Callable[[], object], failures: list[str]) -> Traffic | None:
    """From the emulator's statistics, over every dispatch that `run` makes."""
    with tempfile.NamedTemporaryFile("r") as log:
        os.environ["HEDDLE_EMU_STATS"] = log.name
        try:
            run()
        except Failed as failure:
            failures.append(str(failure))
            return None
        finally:
            del os.environ["HEDDLE_EMU_STATS"]
        dispatches = [json.loads(line) for line in log]

    def total(name: str) -> int:
        return sum(dispatch[name] for dispatch in dispatches)

    conflicts = total("shared_conflicts") / max(total("shared_wavefronts"), 1)
    return Traffic(conflicts, 32 * total("global_sectors") / max(total("global_bytes"), 1))


def peer_case(form: str, target: str) -> launch.Case:
    if form == "cutlass":
        return next(case for case in cutlass_cases() if case.name == "cutlass-cooperative")
    if form == "transpose":
        return launch.Case(form, triton_spec(form, target), partial(problems.transpose, element="bf16", tile=64))
    return tuned_case(form, target)


def run_peer(case: launch.Case, module: str) -> None:
    if failure := launch.run(case, module).failure:
        raise Failed(f"{case}\n{failure}")


@cache
def cutlass_cost(target: str) -> Cost:
    """It takes so long that one run is steady enough."""
    spec = peer_case("cutlass", target).spec
    assert isinstance(spec, CudaSpec)
    with tempfile.TemporaryDirectory() as work:
        return cost_once(Command([*nvcc_command(spec), f"-arch={target}", "-cubin", "-o", f"{work}/kernel.cubin"]))


class Bench:
    def __init__(self, runs: int, quick: bool) -> None:
        self.runs, self.quick = runs, quick
        self.failures: list[str] = []
        self.peers: dict[tuple[str, str], Build] = {}

    def measure_heddle(self, workload: Workload, target: str, work: Path) -> tuple[Row, Cost | None]:
        """Also returns the cost of Triton's first form, which is timed in turns with Heddle."""
        options = workload.options(target)
        binary, text = (
            work / f"heddle.{suffix}" for suffix in (("hsaco", "s") if is_amd(target) else ("cubin", "ptx"))
        )
        commands = [Command([HEDDLE, *options, *end]) for end in (["-o", binary], ["--emit=schedule"], ["-o", text])]
        with tempfile.TemporaryDirectory() as spare:
            peer = [sys.executable, "-m", "bench.compile_peer", workload.triton_forms(target)[0], target, spare]
            commands += [] if self.quick else [Command(peer, times_itself=True)]
            cost, own_passes, assembly, *triton = costs_of(commands, self.runs)
            assemble = [PTXAS, "-v", f"-arch={target}", text, "-o", f"{spare}/again.cubin"]
            notes = [] if is_amd(target) else re.findall(r"C75\d\d", output_of(assemble))
        sizes = [f"{name}={value}" for name, value in workload.sizes.items()]
        check = [HEDDLE, "check", *options, "--on=emu", "--seeds=1", *sizes]
        listing = listing_of(text if is_amd(target) else binary)
        traffic = traffic_of(partial(output_of, check), self.failures)
        build = Build("Heddle", listing, read_machine_code(listing), traffic, cost)
        return Row(workload, target, build, own_passes, assembly, notes), triton[0] if triton else None

    def count_peer(self, form: str, target: str) -> Build:
        """All but its compile time. The figures are kept beside the compiled peer, for quick runs."""
        case = peer_case(form, target)
        folder = built(case.spec)
        kept = folder / "figures.pickle"
        if self.quick and kept.exists():
            build: Build = pickle.loads(kept.read_bytes())
            return build
        is_cuda = isinstance(case.spec, CudaSpec)
        if is_cuda:
            output_of([PTXAS, f"-arch={target}", folder / "kernel.ptx", "-o", folder / "kernel.cubin"])
        listing = listing_of(folder / ("kernel.s" if is_amd(target) else "kernel.cubin"))
        runnable = lapses.calibrate(case).module  # A few lack a barrier, without which the emulator stops them.
        traffic = traffic_of(partial(run_peer, case, runnable), self.failures)
        build = Build("CUTLASS" if is_cuda else f"Triton {form}", listing, read_machine_code(listing), traffic)
        if traffic:
            fresh = kept.with_suffix(f".{os.getpid()}")
            fresh.write_bytes(pickle.dumps(build))
            fresh.replace(kept)
        return build

    def measure(self, workload: Workload, target: str) -> Row:
        """Leaves each build's machine code under LISTINGS, to be read side by side."""
        work = LISTINGS / f"{workload.name}-{target}"
        work.mkdir(parents=True, exist_ok=True)
        row, triton_cost = self.measure_heddle(workload, target, work)
        forms = workload.triton_forms(target) + ["cutlass"] * (
            HAS_NVCC and (workload.peer, target) == ("gemm", "sm_90a")
        )
        for form in forms:
            if (form, target) not in self.peers:
                self.peers[form, target] = self.count_peer(form, target)
            cost = cutlass_cost(target) if form == "cutlass" and not self.quick else None
            row.peers.append(replace(self.peers[form, target], cost=triton_cost if form == forms[0] else cost))
        for name, build in zip(["heddle", *forms], [row.heddle, *row.peers]):
            (work / f"{name}.{'s' if is_amd(target) else 'sass'}").write_text(build.listing)
        return row
