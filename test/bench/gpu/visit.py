"""What the checks and the timings share: the GPU, the time that is left, and the folder of results."""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from harness import HEDDLE

from .watch import Outcome, watched

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_AT_ONCE = 16  # Each process that opens the GPU takes about half a gigabyte of it.
COMPILE_SECONDS = 90  # A step that is silent for longer has hung outside a launch.


@dataclass
class Visit:
    results: Path
    work: Path  # a temporary folder
    seconds: float  # for the whole command
    time_limit: int  # for one launch
    rehearsal: bool
    gpu: str = ""
    target: str = ""
    start: float = field(default_factory=time.monotonic)
    lock: Any = field(default_factory=threading.Lock)

    def is_late(self, share: float = 1) -> bool:
        return time.monotonic() > self.start + share * self.seconds

    def stop(self) -> None:
        """Ends every step now, as if time had run out."""
        self.seconds = 0

    def find_gpu(self) -> None:
        probe = [HEDDLE, "check", Path(__file__).with_name("copy.tile"), "--on=gpu", "--seeds=1", "N=0"]
        outcome = watched(probe, COMPILE_SECONDS, lambda: False, None)
        if not (found := re.search(r" on (.*) \((\w+)\), ", outcome.output)):
            sys.exit(f"cannot start: {outcome.failure}")
        self.gpu, self.target = found.groups()
        if self.gpu == "the emulator" and not self.rehearsal:
            sys.exit("the driver is the emulator, whose time says nothing of a GPU's; use --rehearse")

    def run(self, command: Iterable[object], folder: Path | None = None) -> Outcome:
        return watched([*command], COMPILE_SECONDS + self.time_limit, self.is_late, folder)

    def say(self, text: str) -> None:
        with self.lock, (self.results / "report.txt").open("a") as report:
            print(text, flush=True)
            print(text, file=report)

    def save(self, name: str, **facts: object) -> None:
        """Appends a line at once, so that a command that is cut off loses nothing."""
        with self.lock, (self.results / name).open("a") as file:
            print(json.dumps({"gpu": self.gpu, "target": self.target, **facts}), file=file)


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
        return list(pool.map(work, items))
