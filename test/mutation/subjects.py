"""The schedules that are mutated, and who notices each mutant: the checker, only the emulator, or neither."""

import functools
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from accept.case import Case, mismatch
from accept.cases import CASES
from harness import HEDDLE, heddle, run

SEEDS = 3
VERDICTS = ("checker", "emulator", "harmless")


@dataclass(frozen=True)
class Subject:
    program: str
    target: str
    schedule: str = "auto"
    entry: int = 0  # the fast one, or the general one after it
    constants: tuple[str, ...] = ()  # as for -D

    def __str__(self) -> str:
        return "-".join([self.program, self.target, self.schedule, *self.constants]) + "-general" * self.entry

    @property
    def case(self) -> Case:
        return next(case for case in CASES if case.program == self.program and case.aligned)

    @functools.cached_property
    def ir(self) -> str:
        """As the checker sees it."""
        flags = [*self.case.data()[0], "-t", self.target, f"--schedule={self.schedule}"]
        flags += [f"-D{constant}" for constant in self.constants]
        dumps = heddle(self.case.path, *flags, "--emit=schedule", "--print-after=check").stderr
        return re.split(r"^// after check.*\n", dumps, flags=re.MULTILINE)[1 + self.entry]

    def rejects(self, path: Path) -> bool:
        done = subprocess.run([HEDDLE, path, "-t", self.target, "--pass=check"], capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        return done.returncode == 1

    def misbehaves(self, path: Path) -> bool:
        """With two multiprocessors, so that blocks take several iterations and rings wrap."""
        _, arguments, outputs = self.case.data()
        for seed in range(SEEDS):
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

    def verdict(self, ir: str) -> str:
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary) / "mutant.ir"
            path.write_text(ir)
            heddle(path, "-t", self.target, "--emit=ir")  # It must be valid IR, or rejecting it would show nothing.
            return "checker" if self.rejects(path) else "emulator" if self.misbehaves(path) else "harmless"


SUBJECTS = [
    Subject("gemm", "sm_90a"),
    Subject("gemm", "sm_90a", entry=1),
    Subject("gemm", "sm_90a", "temporal"),
    Subject("gemm", "sm_90a", "static"),
    Subject("gemm", "sm_80"),
    Subject("attention", "sm_90a"),
    Subject("attention", "sm_80"),
    Subject("conditional_use", "sm_90a"),
    Subject("mixed_copies", "sm_90a"),
    Subject("recurrence", "sm_90a"),
    Subject("tasks", "sm_90a"),
    Subject("grouped_gemm", "sm_90a"),
    Subject("mlp", "sm_90a"),
    Subject("gemm", "sm_100a"),
    Subject("gemm", "sm_100a", "static"),
    Subject("attention", "sm_100a"),
    Subject("attention", "sm_100a", constants=("BQ=256",)),
    Subject("conditional_use", "sm_100a"),
    Subject("ragged_trips", "sm_100a"),
    Subject("gemm", "gfx942"),
    Subject("gemm", "gfx950"),
    Subject("attention", "gfx950"),
]
