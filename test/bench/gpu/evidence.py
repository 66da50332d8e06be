"""Gathers, while the GPU is still at hand, all that it takes to understand a failure without it."""

import itertools
import os
import shlex
import shutil
import threading
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness import HEDDLE
from targets import schedules_of

from .trial import Trial
from .visit import Visit

SANITIZER_TOOLS = ["memcheck", "synccheck", "racecheck"]
SANITIZER_SLOWDOWN = 3  # times the limit on a launch
MOST_BYTES = 15 << 20  # of the archive. Arrays may fill only half of it, since `run check NAME` makes them again.


@dataclass(frozen=True)
class Failure:
    name: str
    trial: Trial
    options: tuple[str, ...]
    why: str

    def __str__(self) -> str:
        return f"{' '.join([self.name, *self.options])}: {gist(self.why)}"


def gist(message: str) -> str:
    """The line that says the most: the first error among a tool's warnings, or else the last of a traceback."""
    lines = message.splitlines() or [""]
    otherwise = lines[-1 if "Traceback" in message else 0]
    return next((line for line in lines if "error: " in line or "heddle-emu" in line), otherwise)[:200]


class Archive:
    """A zip file with a folder for each failure. It is whole after each addition, and replaces no earlier one."""

    def __init__(self, folder: Path) -> None:
        paths = (folder / f"evidence{f'-{number}' * (number > 1)}.zip" for number in itertools.count(1))
        self.path, self.lock = next(path for path in paths if not path.exists()), threading.Lock()

    def add(self, name: str, files: list[Path]) -> None:
        with self.lock:
            self.path.touch()
            for file in sorted(files, key=lambda file: file.suffix == ".npy"):
                room = MOST_BYTES // 2 if file.suffix == ".npy" else MOST_BYTES
                if self.path.stat().st_size + file.stat().st_size <= room:
                    with zipfile.ZipFile(self.path, "a", zipfile.ZIP_DEFLATED) as archive:
                        archive.write(file, f"{name}/{file.name}")


def cuda_tool(name: str) -> str | None:
    home = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    return shutil.which(name) or shutil.which(name, path=f"{home}/bin")


def keep_run(failure: Failure) -> None:
    """Writes the command, what it said, and the outputs of its launches beside NumPy's."""
    folder = failure.trial.folder
    (folder / "command.sh").write_text(shlex.join(["heddle", *failure.trial.run_words(*failure.options)]) + "\n")
    (folder / "failure.txt").write_text(failure.why + "\n")
    for output in folder.glob("out/*/*.npy"):
        output.rename(folder / f"got-{output.parent.name}-{output.name}")
        np.save(folder / f"wanted-{output.name}", failure.trial.answers.get(output.stem, ()))


def keep_code(visit: Visit, folder: Path, compile_words: list[str]) -> str:
    """Writes what the compiler and this machine's assembler make, and names the files."""
    kinds = ["ll", "s"] if visit.target.startswith("gfx") else ["ptx", "cubin"]
    for kind in kinds:  # One at a time, so that the text survives a failure of the assembler.
        if why := visit.run([HEDDLE, *compile_words, "-o", f"kernel.{kind}"], folder).failure:
            return f"no kernel.{kind}: {gist(why)}"
    if "cubin" in kinds and (nvdisasm := cuda_tool("nvdisasm")):
        listing = visit.run([nvdisasm, "--print-code", "kernel.cubin"], folder)
        (folder / "kernel.sass").write_text(listing.failure or listing.output)
        kinds.append("sass")
    return ", ".join(f"kernel.{kind}" for kind in kinds)


def sanitize(failure: Failure, sanitizer: str, tool: str) -> str:
    trial = failure.trial
    patient = f"--time-limit={SANITIZER_SLOWDOWN * trial.visit.time_limit}"
    words = trial.run_words(*failure.options, "--repeat=1", "-lineinfo", patient)
    outcome = trial.visit.run([sanitizer, "--tool", tool, "--target-processes", "all", HEDDLE, *words], trial.folder)
    (trial.folder / f"{tool}.txt").write_text(outcome.output + outcome.errors)
    return outcome.output.strip().rpartition("\n")[2].strip("= ") or gist(outcome.failure or "it printed nothing")


def investigate(failure: Failure, archive: Archive) -> None:
    trial = failure.trial
    keep_run(failure)
    findings = {"code": keep_code(trial.visit, trial.folder, trial.compile_words)}
    kept = [file for file in trial.folder.iterdir() if file.is_file()]
    archive.add(failure.name, kept)

    others = [f"--schedule={schedule}" for schedule in schedules_of(trial.visit.target) if schedule != "auto"]
    for option in [*others, "--on=emu"]:
        findings[option] = gist(trial.failure(*failure.options, option) or "right")
    if trial.visit.target.startswith("sm_") and (sanitizer := cuda_tool("compute-sanitizer")):
        findings |= {tool: sanitize(failure, sanitizer, tool) for tool in SANITIZER_TOOLS}
    summary = "\n".join([str(failure), *(f"  {what:22}{found}" for what, found in findings.items())])
    (trial.folder / "findings.txt").write_text(summary + "\n")
    archive.add(failure.name, [file for file in trial.folder.glob("*.txt") if file not in kept])
    trial.visit.say(f"\n{summary}")
