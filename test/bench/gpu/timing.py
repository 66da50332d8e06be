"""Times one problem: python -m bench.gpu.timing TARGET INDEX FIRST [rehearse]

Prints a line of JSON before each contestant, from the FIRST on, and another after it. If one hangs or faults, the
caller can so tell which, and start again from the next.
"""

import importlib
import json
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import torch

from harness import HEDDLE

from ..process import output_of
from ..workloads import Workload
from . import rehearsal
from .contests import Call, Contest, Contests, Tensor
from .problems import PROBLEMS

WARM_UP_LAUNCHES, TIMED_LAUNCHES = 10, 51
CACHE_BYTES = 512 << 20  # more than any GPU's last cache
REST_SECONDS = 0.5  # so that none inherits the clocks that the one before it was throttled to


def heddle_launcher(workload: Workload, target: str, folder: Path) -> Any:
    """The generated wrapper, built as a user would."""
    source, wrapper = folder / "timed.c", folder / "timed.py"
    output_of([HEDDLE, *workload.options(target), "--name=kernel", "-o", source, "-o", wrapper])
    output_of(["cc", "-O2", "-shared", "-fPIC", source, "-o", folder / "libtimed.so", "-ldl", "-lpthread"])
    sys.path.insert(0, str(folder))
    return importlib.import_module("timed").kernel


def check(contest: Contest, call: Call) -> None:
    """The result is scrambled first, so that an earlier contestant's answer does not count."""
    contest.arguments[-1].normal_()
    want = contest.answer()
    error = ((call().float() - want).abs() / (want.abs() + want.square().mean(-1, keepdim=True).sqrt())).max().item()
    if not error <= contest.tolerance:
        raise ValueError(f"wrong answer: the largest error is {error:.3g}, and the tolerance {contest.tolerance:.3g}")


def median_seconds(call: Call) -> float:
    """Filling the cache also keeps the GPU busy while the launch is enqueued, so the host's time is not counted."""
    cache = torch.empty(CACHE_BYTES, dtype=torch.uint8, device="cuda")
    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(WARM_UP_LAUNCHES + TIMED_LAUNCHES)]
    time.sleep(REST_SECONDS)
    for start, stop in pairs:
        cache.zero_()
        start.record()
        call()
        stop.record()
    torch.cuda.synchronize()
    return float(statistics.median(start.elapsed_time(stop) for start, stop in pairs[WARM_UP_LAUNCHES:]) / 1000)


def say(**facts: object) -> None:
    print(json.dumps(facts), flush=True)


def main(target: str, index: int, first: int, rehearse: bool, folder: Path) -> None:
    problem = PROBLEMS[index]
    if rehearse:
        rehearsal.interpret_triton()
    torch.manual_seed(0)
    make = getattr(Contests(problem.workload, target, "cpu" if rehearse else "cuda"), problem.workload.peer)
    contest: Contest = make(*(problem.rehearsed if rehearse else problem.sizes))

    def heddle_call() -> Call:
        launch = heddle_launcher(problem.workload, target, folder)
        if rehearse:
            launch = partial(rehearsal.on_emulator, target, launch)

        def call() -> Tensor:
            launch(*contest.arguments)
            return contest.arguments[-1]

        return call

    for name in ["Heddle", *contest.peers][first:]:
        say(name=name)
        try:
            call = contest.peers.get(name) or heddle_call()
            check(contest, call)
            say(name=name, seconds=None if rehearse else median_seconds(call), flops=contest.flops, bytes=contest.bytes)
        except Exception as error:
            if not rehearse:
                torch.cuda.synchronize()  # After a fault on the device this fails too, and so ends the process.
            say(name=name, failure=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), len(sys.argv) > 4, Path(work))
