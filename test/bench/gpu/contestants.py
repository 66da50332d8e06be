"""Who competes on a problem, and how each one is compiled. Nothing here touches the GPU."""

import importlib.machinery
import importlib.metadata
import json
import os
import re
import shlex
import sys
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness import HEDDLE, ROOT
from peers.build import PACKAGES

from ..speed.rivals import UNITS
from ..speed.workload import Candidate
from .problems import Problem
from .visit import Visit

VARIANTS = "HEDDLE_BUNDLE_VARIANTS"  # names the file of `--variants`, for each contest's process
COMPILERS = threading.Semaphore(max(1, len(os.sched_getaffinity(0)) - 2))  # The contest that is timed needs a core.
STAGES = [2, 3, 4, 6]
WIDTH = re.compile(r"(?m)^const (B[A-Z]|W) = (\d+);")  # as the programs name the widths of their tiles
GRID = re.compile(r"(?m)^( *grid [^{]*?)(?:with \(([^{]*)\) )?\{")


@dataclass(frozen=True)
class Contestant:
    maker: str
    kernel: str
    constants: dict[str, Any] = field(default_factory=dict)
    label: str = ""  # what sets it apart from its maker's others
    options: tuple[str, ...] = ()  # Heddle's, besides the constants
    candidate: Candidate | None = None  # Triton's

    def __str__(self) -> str:
        return f"{self.maker} {self.label}".strip()

    @property
    def is_plain(self) -> bool:
        """Whether it is Heddle's, from the source as it stands."""
        return self.maker == "Heddle" and not self.label


FLUSH = Contestant("Heddle", "test/bench/gpu/flush.tile", options=("--aligned",))  # It competes with nobody.


def variant_of(plain: Contestant, label: str) -> Contestant:
    """The label holds options, after the path of another source if there is one."""
    words = shlex.split(label)
    source = words.pop(0) if words[0].endswith(".tile") else plain.kernel
    return replace(plain, kernel=source, label=label, options=(*plain.options, *words))


def heddles(problem: Problem) -> list[Contestant]:
    """The plain source, and then one change at a time."""
    workload = problem.workload
    source = (ROOT / workload.source).read_text()
    changes = [{name: other} for name, width in WIDTH.findall(source) for other in (int(width) // 2, int(width) * 2)]
    changes += [{"stages": count} for count in STAGES if " @ " in source]
    options = ("--aligned",) * problem.aligned + (("-k", workload.kernel) if workload.kernel else ())
    plain = Contestant("Heddle", workload.source, workload.constants, "", options)
    if VARIANTS in os.environ:
        listed = json.loads(Path(os.environ[VARIANTS]).read_text())
        variants = listed.get(workload.name, []) + listed.get(f"{workload.family}-*", [])
        return [plain, *(variant_of(plain, words) for words in variants)]
    return [plain, *(replace(plain, constants=plain.constants | each, label=label_of(each)) for each in changes)]


def label_of(constants: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in constants.items())


def is_installed(package: str) -> bool:
    """On this machine, or where `make peers` puts it."""
    return bool(importlib.machinery.PathFinder.find_spec(package, [*sys.path, str(PACKAGES)]))


def triton_version() -> str:
    packages = importlib.metadata.distributions(name="triton", path=[str(PACKAGES), *sys.path])
    return next((package.version for package in packages), "")


def contestants_of(problem: Problem, target: str) -> list[Contestant]:
    """The first that runs gives the answer that the others are compared with, so the vendors' libraries lead."""
    libraries = [
        Contestant(maker, function, constants, str(constants.get("backend", function)).lower())
        for maker, function, constants in problem.libraries
        if maker != "PyTorch" or is_installed("torch")
    ]
    candidates = problem.workload.candidates(target) if target in UNITS and is_installed("triton") else []
    tritons = [
        Contestant("Triton", each.steps[0].kernel, each.steps[0].config, each.label, candidate=each)
        for each in candidates
    ]
    return [*libraries, *heddles(problem), *tritons]


def with_stages(source: str, stages: int) -> str:
    return GRID.sub(
        lambda grid: f"{grid[1]}with ({', '.join(filter(None, [grid[2], f'stages = {stages}']))}) {{", source
    )


def source_of(path: str, stages: int | None) -> str:
    source = (ROOT / path).read_text()
    return with_stages(source, stages) if stages else source


def compile_words(contestant: Contestant, target: str) -> list[str]:
    """Those of one of Heddle's, in the folder that `build` gave its source."""
    defines = [f"-D{name}={value}" for name, value in contestant.constants.items() if name != "stages"]
    return ["kernel.tile", "-t", target, "--name=kernel", *defines, *contestant.options]


def build(visit: Visit, contestant: Contestant, folder: Path, worker: list[object]) -> str | None:
    """Compiles it as a user would, and returns why it could not. `worker` is the command that holds the contest."""
    commands: list[list[object]] = []
    if contestant.maker == "Triton":
        commands = [[*worker, "--compile", folder.name]]
    folder.mkdir(parents=True)
    if contestant.maker == "Heddle":
        (folder / "kernel.tile").write_text(source_of(contestant.kernel, contestant.constants.get("stages")))
        commands = [
            [
                HEDDLE,
                *compile_words(contestant, visit.target),
                "-o",
                "kernel.c",
                "-o",
                "kernel.py",
                "-o",
                "kernel.json",
            ],
            ["cc", "-O1", "-shared", "-fPIC", "kernel.c", "-o", "libkernel.so", "-ldl", "-lpthread"],
        ]
    with COMPILERS:
        return next(filter(None, (visit.run(command, folder).failure for command in commands)), None)
