"""The programs whose machine code is checked."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from accept.cases import CASES as ACCEPTANCE
from generator.kernels import generate
from generator.trial import Trial
from harness import ROOT
from machine.checks import can_have_faults, faults_of
from machine.compiled import assembly_of, entries_of
from samples.cases import CASES as SAMPLES
from workloads.cases import CASES as WORKLOADS

# The folders whose programs compile for every target as they stand.
FOLDERS = ["samples", "samples/llama", "samples/serving", "test/accept/programs", "test/workloads/programs"]
FOLDERS += ["test/bench", "test/lowering", "test/machine", "test/schedule", "test/schedule/grids"]


@dataclass(frozen=True)
class Subject:
    program: Path | int  # or the seed of a random one
    target: str
    flags: tuple[str, ...] = ()

    def __str__(self) -> str:
        name = f"seed {self.program}" if isinstance(self.program, int) else self.program.relative_to(ROOT)
        return " ".join([str(name), "-t", self.target, *self.flags])

    def faults(self) -> list[str]:
        with tempfile.TemporaryDirectory() as temporary:
            path = self.program
            if isinstance(path, int):
                program = generate(path)
                Trial.drawn(path, self.target).schedule_program(program)  # drops hints that cannot be met
                path = Path(temporary) / "kernel.tile"
                path.write_text(program.source())
            assembly = assembly_of(path, self.target, *self.flags)
        entries = entries_of(assembly, self.target) if can_have_faults(assembly) else []
        return [fault for entry in entries for fault in faults_of(entry)]


def written_subjects(targets: list[str]) -> list[Subject]:
    """Each program as it stands, and with each choice of constants that one of its cases makes."""
    forms = {(path, ()): None for folder in FOLDERS for path in sorted((ROOT / folder).glob("*.tile"))}
    forms |= {(case.path, tuple(case.data()[0])): None for case in [*SAMPLES, *ACCEPTANCE, *WORKLOADS]}
    return [Subject(path, target, flags) for target in targets for path, flags in forms]


def random_subjects(targets: list[str], seeds: range) -> list[Subject]:
    """The targets take turns."""
    trials = [Trial.drawn(seed, targets[seed % len(targets)]) for seed in seeds]
    return [Subject(trial.seed, trial.target, (f"--schedule={trial.schedule}",)) for trial in trials]
