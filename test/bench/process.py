"""Times whole processes."""

import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import astuple, dataclass


class Failed(Exception):
    """A command failed. The argument is what it printed."""


@dataclass(frozen=True)
class Cost:
    """Of a process and all that it started."""

    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float  # of the largest one


@dataclass(frozen=True)
class Command:
    words: Sequence[object]
    times_itself: bool = False  # It prints its wall and CPU seconds last.


def output_of(command: Sequence[object]) -> str:
    """Standard output and standard error together."""
    words = [str(word) for word in command]
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode or "internal error" in done.stdout:
        raise Failed(f"{' '.join(words)}\n{done.stdout.strip()}")
    return done.stdout


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost_once(command: Command) -> Cost:
    # A child's peak memory starts at its parent's, so GNU time, which is small, stands between.
    with tempfile.NamedTemporaryFile("r") as report:
        cpu, wall = children_seconds(), time.perf_counter()
        printed = output_of(["time", "--format=%M", f"--output={report.name}", *command.words])
        wall, cpu = time.perf_counter() - wall, children_seconds() - cpu
        if command.times_itself:
            wall, cpu = map(float, printed.split()[-2:])
        return Cost(wall, cpu, int(report.read()) / 1024)


def costs_of(commands: Sequence[Command], runs: int) -> list[Cost]:
    """The median of each figure. The commands take turns, so that a machine whose speed drifts treats them alike."""
    rounds = [[astuple(cost_once(command)) for command in commands] for _ in range(runs)]
    return [Cost(*(statistics.median(figures) for figures in zip(*costs))) for costs in zip(*rounds)]
