"""The schedules that are mutated, and who notices each mutant: the checker, only the emulator, or neither."""

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from accept.case import Case, mismatch
from accept.cases import CASES
from harness import HEDDLE, heddle, run
from schedule.grid_cases import CASES as GRIDS
from workloads.cases import CASES as WORKLOADS

SEEDS = 3
VERDICTS = ("checker", "emulator", "harmless")


@dataclass(frozen=True)
class Subject:
    program: str
    target: str
    schedule: str = "auto"
    entry: int = 0  # the fast one, or the general one after it
    constants: tuple[str, ...] = ()  # as for -D
    placement: str = ""  # the choices that the search must keep
    sizes: int = 0  # which of the program's cases gives the data

    def __str__(self) -> str:
        words = [self.case, self.target, self.schedule, *self.constants, *self.placement.split()]
        return "-".join(map(str, words)) + "-general" * self.entry

    @property
    def case(self) -> Case:
        cases: list[Case] = [case for case in (*CASES, *WORKLOADS, *GRIDS) if case.program == self.program]
        return cases[self.sizes]

    @functools.cached_property
    def data(self) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
        return self.case.data()

    @functools.cached_property
    def ir(self) -> str:
        """As the checker sees it."""
        flags = [*self.data[0], "-t", self.target, f"--schedule={self.schedule}"]
        flags += [f"-D{constant}" for constant in self.constants]
        flags += [f"--placement={self.placement}"] if self.placement else []
        dumps = heddle(self.case.path, *flags, "--emit=schedule", "--print-after=check").stderr
        return re.split(r"^// after check.*\n", dumps, flags=re.MULTILINE)[1 + self.entry]

    def rejects(self, path: Path) -> bool:
        done = subprocess.run([HEDDLE, path, "-t", self.target, "--pass=check"], capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode == 1

    def misbehaves(self, path: Path, seeds: int = SEEDS) -> bool:
        """With two multiprocessors, so that blocks take several iterations and rings wrap."""
        _, arguments, outputs = self.data
        for seed in range(seeds):
            env = {"HEDDLE_EMU_SEED": str(seed), "HEDDLE_EMU_UNITS": "2"}
            try:
                got = run(path, "-t", self.target, "--on=emu", env=env, **arguments)
            except AssertionError as error:
                if "internal error" in str(error):
                    raise
                return True
            if any(mismatch(got[name], want, self.case.tolerance) for name, want in outputs.items()):
                return True
        return False

    def verdict(self, ir: str, seeds: int = SEEDS) -> str:
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary) / "mutant.ir"
            path.write_text(ir)
            heddle(path, "-t", self.target, "--emit=ir")  # It must be valid IR, or rejecting it would show nothing.
            return "checker" if self.rejects(path) else "emulator" if self.misbehaves(path, seeds) else "harmless"


SUBJECTS = [
    Subject("gemm", "sm_90a"),
    Subject("gemm", "sm_90a", entry=1, sizes=4),  # not aligned, so that threads store some of each copy
    Subject("gemm", "sm_90a", "temporal"),
    Subject("gemm", "sm_90a", "static"),
    Subject("gemm", "sm_80"),
    Subject("attention", "sm_90a", sizes=1),  # causal, so that both bodies of the peeled loop run
    Subject("attn_bwd", "sm_90a"),  # five products in one expanded loop
    Subject("attention", "sm_80"),
    Subject("conditional_use", "sm_90a"),
    Subject("mixed_copies", "sm_90a"),  # a producer that gathers, and signals with `arrive {copies}`
    Subject("recurrence", "sm_90a"),
    Subject("tasks", "sm_90a"),
    Subject("grouped_gemm", "sm_90a"),
    Subject("mlp", "sm_90a"),
    Subject("layers", "sm_90a"),  # counters round a loop, and a late producer
    Subject("layers", "gfx942"),
    Subject("relay", "sm_100a"),  # a grid that waits for its own last run, and gives its next a head start
    Subject("vectors", "sm_90a"),  # head starts along several paths
    Subject("vectors", "gfx942"),  # loads before the wait
    Subject("branches", "sm_90a"),  # waits that leave arrivals pending, and scalar loads
    Subject("gemm", "sm_100a"),
    Subject("gemm", "sm_100a", "static"),
    Subject("attention", "sm_100a", placement="consumers=iterations"),
    Subject("attention", "sm_100a", constants=("BQ=256",), placement="consumers=halves"),
    Subject("conditional_use", "sm_100a"),
    Subject("ragged_trips", "sm_100a"),
    Subject("gemm", "gfx942", placement="groups=alternate"),
    Subject("gemm", "gfx950", placement="groups=alternate"),
    Subject("attention", "gfx950"),
    Subject("attention", "gfx950", placement="warps=8 groups=alternate"),
]
