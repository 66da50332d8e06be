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
from peers.build import built, nvcc_command
from peers.specs import CudaSpec

from .compile_peer import triton_spec
from .machine_code import MachineCode, listing_of, read_machine_code
from .process import Cost, Failed, cost_of, output_of
from .workloads import Workload

LISTINGS = BUILD / "bench"
HAS_NVCC = bool(shutil.which("nvcc"))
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
    assembler: Cost | None  # ptxas alone, on Heddle's PTX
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
def peer_cost(form: str, target: str, runs: int) -> Cost:
    spec = peer_case(form, target).spec
    with tempfile.TemporaryDirectory() as work:
        if isinstance(spec, CudaSpec):  # It takes so long that one run is steady enough.
            return cost_of([*nvcc_command(spec), f"-arch={target}", "-cubin", "-o", f"{work}/kernel.cubin"], 1)
        return cost_of([sys.executable, "-m", "bench.compile_peer", form, target, work], runs, times_itself=True)


class Bench:
    def __init__(self, runs: int, quick: bool) -> None:
        self.runs, self.quick = runs, quick
        self.failures: list[str] = []
        self.peers: dict[tuple[str, str], Build] = {}

    def measure_heddle(self, workload: Workload, target: str, work: Path) -> Row:
        options = workload.options(target)
        binary, text = (
            work / f"heddle.{suffix}" for suffix in (("hsaco", "s") if is_amd(target) else ("cubin", "ptx"))
        )
        cost = cost_of([HEDDLE, *options, "-o", binary], self.runs)
        own_passes = cost_of([HEDDLE, *options, "--emit=schedule"], self.runs)
        output_of([HEDDLE, *options, "-o", text])
        assemble = [PTXAS, f"-arch={target}", text, "-o", work / "again.cubin"]
        assembler = None if is_amd(target) or self.quick else cost_of(assemble, self.runs)
        notes = [] if is_amd(target) else re.findall(r"C75\d\d", output_of([*assemble, "-v"]))
        (work / "again.cubin").unlink(missing_ok=True)
        sizes = [f"{name}={value}" for name, value in workload.sizes.items()]
        check = [HEDDLE, "check", *options, "--on=emu", "--seeds=1", *sizes]
        listing = listing_of(text if is_amd(target) else binary)
        traffic = traffic_of(partial(output_of, check), self.failures)
        build = Build("Heddle", listing, read_machine_code(listing), traffic, cost)
        return Row(workload, target, build, own_passes, assembler, notes)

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
        row = self.measure_heddle(workload, target, work)
        forms = workload.triton_forms(target) + ["cutlass"] * (
            HAS_NVCC and (workload.peer, target) == ("gemm", "sm_90a")
        )
        for form in forms:
            if (form, target) not in self.peers:
                self.peers[form, target] = self.count_peer(form, target)
            timed = not self.quick and form in (forms[0], "cutlass")
            row.peers.append(
                replace(self.peers[form, target], cost=peer_cost(form, target, self.runs) if timed else None)
            )
        for name, build in zip(["heddle", *forms], [row.heddle, *row.peers]):
            (work / f"{name}.{'s' if is_amd(target) else 'sass'}").write_text(build.listing)
        return row
