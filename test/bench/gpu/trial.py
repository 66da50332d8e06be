"""One case, laid out in a folder, and the `heddle run` commands that try it there."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from accept.case import Case, mismatch
from harness import HEDDLE

from .visit import Visit

REPEATS = 3  # Later launches meet the workspace, the caches and the shared memory that earlier ones left.


@dataclass(frozen=True)
class Trial:
    visit: Visit
    case: Case
    folder: Path  # holds the source and the inputs
    defines: list[str]
    values: list[str]
    answers: dict[str, Any]

    @classmethod
    def lay_out(cls, visit: Visit, case: Case) -> "Trial":
        folder = Path(tempfile.mkdtemp(dir=visit.work))
        shutil.copyfile(case.path, folder / case.path.name)
        defines, arguments, answers = case.data()
        values = []
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)
            values.append(f"{name}={name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
        return cls(visit, case, folder, defines, values, answers)

    @property
    def compile_words(self) -> list[str]:
        return [self.case.path.name, "-t", self.visit.target, *self.defines]

    def run_words(self, *options: str) -> list[str]:
        """Later options replace earlier ones."""
        usual = "--on=gpu", f"--repeat={REPEATS}", f"--time-limit={self.visit.time_limit}"
        return ["run", *self.compile_words, *usual, *options, "-o", "out", *self.values]

    def failure(self, *options: str) -> str | None:
        """Runs the case, and compares each launch's outputs with NumPy's."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        if failure := self.visit.run([HEDDLE, *self.run_words(*options)], self.folder).failure:
            return failure
        complaints = [
            f"wrong answer in launch {launch}: {name}: {why}"
            for launch in range(1, REPEATS + 1)
            for name, answer in self.answers.items()
            if (why := mismatch(np.load(self.folder / f"out/{launch}/{name}.npy"), answer, self.case.tolerance))
        ]
        return "\n".join(complaints) or None
