"""Runs one program on the reference and on the emulator, and compares what they store."""

import random
import re
import shlex
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from generator.program import Program
from harness import heddle, run
from targets import binary_suffix, schedules_of


@dataclass(frozen=True)
class Fault:
    stage: str
    detail: str

    def __str__(self) -> str:
        return f"{self.stage}: {self.detail}"

    @property
    def kind(self) -> str:
        """What stays the same while a program shrinks."""
        lines = self.detail.splitlines() or [""]
        message = next((line for line in lines if "error" in line), lines[0]).split("error: ")[-1]
        return self.stage + re.sub(r"\S*\d\S*|'.*?'", "", message)[:40]


def difference(got: dict[str, Any], want: dict[str, Any]) -> str | None:
    for name in sorted(want):
        if len(wrong := np.argwhere(got[name] != want[name])):
            first, last = tuple(wrong[0].tolist()), tuple(wrong[-1].tolist())
            where = f"{len(wrong)} of {want[name].size} in {name}, from {first} to {last}"
            return f"values differ\n{where}; the first is {got[name][first]}, not {want[name][first]}"
    return None


@dataclass(frozen=True)
class Trial:
    target: str
    schedule: str
    seed: int
    units: int
    assemble: bool

    @staticmethod
    def drawn(seed: int, target: str, schedule: str | None = None, assemble: bool = False) -> "Trial":
        rng = random.Random(f"trial {seed}")
        units, any_schedule = rng.choice([1, 2, 2, 4]), rng.choice(["auto", *schedules_of(target)])
        return Trial(target, schedule or any_schedule, seed, units, assemble)

    @property
    def flags(self) -> list[str]:
        return ["-t", self.target, f"--schedule={self.schedule}"]

    @property
    def environment(self) -> dict[str, str]:
        return {"HEDDLE_EMU_SEED": str(self.seed), "HEDDLE_EMU_UNITS": str(self.units)}

    def compile(self, program: Program, *words: str) -> str:
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary) / "kernel.tile"
            path.write_text(program.source())
            return heddle(path, *self.flags, *(word.format(temporary) for word in words)).stdout

    def schedules(self, program: Program) -> set[str]:
        """Those that the program's grids get."""
        return set(re.findall(r"grid \{.*?schedule = (\w+)", self.compile(program, "--emit=schedule")))

    def fault(self, program: Program) -> Fault | None:
        """The reference runs the program without `async` and `await`, which must change nothing."""
        arguments, stage = program.arguments(), "running the reference"
        try:
            want = run(program.source(futures=False), "--on=ref", *self.flags, **arguments)
            stage = "emulating"
            got = run(program.source(), "--on=emu", *self.flags, env=self.environment, **arguments)
            stage = "assembling"
            if self.assemble:
                self.compile(program, "-o", f"{{}}/kernel{binary_suffix(self.target)}")
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return Fault(stage, str(error).strip() or "heddle crashed")
        why = difference(got, want)
        return Fault("comparing", why) if why else None

    def save(self, program: Program, folder: Path) -> None:
        """Writes the program, its inputs, and a script that passes its own arguments on to `heddle run`."""
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "kernel.tile").write_text(program.source())
        words = [f"{name}={value}" for name, value in self.environment.items()]
        words += ["heddle", "run", "kernel.tile", *self.flags]
        for name, value in program.arguments().items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)
            words.append(f"{name}={name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
        (folder / "run.sh").write_text(f'{shlex.join(words)} "$@"\n')
