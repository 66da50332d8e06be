"""Runs one program on the reference and on the emulator or a GPU, and compares what they store."""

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

DEPTHS = ("schedule", "emulate", "assemble")  # how far a trial takes its program; each includes those before it
UNVERIFIED = {"HEDDLE_VERIFY": "0"}  # for the steps after the first, which has verified every pass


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
    depth: str  # one of DEPTHS
    time_limit: int = 0  # of a launch, in seconds. With one, the GPU takes the emulator's place.

    @staticmethod
    def drawn(seed: int, target: str, schedule: str | None = None, depth: str = "emulate") -> "Trial":
        rng = random.Random(f"trial {seed}")
        units, any_schedule = rng.choice([1, 2, 2, 4]), rng.choice(["auto", *schedules_of(target)])
        return Trial(target, schedule or any_schedule, seed, units, depth)

    @property
    def flags(self) -> list[str]:
        return ["-t", self.target, f"--schedule={self.schedule}"]

    @property
    def environment(self) -> dict[str, str]:
        return {"HEDDLE_EMU_SEED": str(self.seed), "HEDDLE_EMU_UNITS": str(self.units)}

    @property
    def device(self) -> list[str]:
        units = [f"--max-units={self.units}"] * (self.seed % 2)
        return ["--on=gpu", f"--time-limit={self.time_limit}", *units] if self.time_limit else ["--on=emu"]

    def compile(self, program: Program, *words: str) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory() as temporary:
            path = Path(temporary) / "kernel.tile"
            path.write_text(program.source())
            return heddle(path, *self.flags, *(word.format(temporary) for word in words))

    def schedule_program(self, program: Program) -> set[str]:
        """Returns the schedules that its grids get. Hints that ask for too much shared memory are dropped."""
        try:
            scheduled = self.compile(program, "-Werror", "--emit=schedule").stdout
        except AssertionError as error:
            if not program.hints or not re.search("error: this grid cannot have .* shared memory", str(error)):
                raise
            program.hints = False
            return self.schedule_program(program)
        return set(re.findall(r"grid .*?schedule = (\w+)", scheduled))

    def outcome(self, program: Program) -> Fault | set[str]:
        """The reference runs the program without `async` and `await`, which must change nothing."""
        stage = "scheduling"
        try:
            schedules = self.schedule_program(program)
            if self.depth == "schedule":
                return schedules
            arguments, stage = program.arguments(), "running the reference"
            want = run(program.source(futures=False), "--on=ref", *self.flags, env=UNVERIFIED, **arguments)
            stage = "running"
            got = run(program.source(), *self.device, *self.flags, env=self.environment | UNVERIFIED, **arguments)
            stage = "assembling"
            if self.depth == "assemble":
                said = self.compile(program, "-o", f"{{}}/kernel{binary_suffix(self.target)}").stderr
                assert not re.search("warning: (?!.*spill)", said), said
        except (AssertionError, subprocess.TimeoutExpired) as error:
            return Fault(stage, str(error).strip() or "heddle crashed")
        why = difference(got, want)
        return Fault("comparing", why) if why else schedules

    def fault(self, program: Program) -> Fault | None:
        outcome = self.outcome(program)
        return outcome if isinstance(outcome, Fault) else None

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
