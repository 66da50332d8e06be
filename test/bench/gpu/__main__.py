"""Checks Heddle's samples on this machine's GPU, times its kernels beside the vendor's libraries and Triton, and
then checks the acceptance programs. It needs ptxas (or ld.lld, for AMD), cc, PyTorch and NumPy."""

import argparse
import importlib.util
import json
import os
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import EMULATOR, HEDDLE, ROOT
from samples.cases import CASES as SAMPLES

from .check import CASES
from .problems import PROBLEMS
from .watch import watched

Result = dict[str, Any]
MOST_AT_ONCE = 6
SAMPLES_SHARE = 1 / 3  # of the time, so that hangs among the samples leave some for the timings


class Session:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.start = options, time.monotonic()
        self.deadline = self.start + options.seconds
        self.checks: list[Result] = []
        self.timings: list[Result] = []
        probe = [HEDDLE, "check", ROOT / "samples/vector_add.tile", "--on=gpu", "--seeds=1", "N=0"]
        outcome = watched(probe, max(options.patience, 60), self.deadline)
        if not (found := re.search(r" on (.*) \((\w+)\), ", outcome.output)):
            sys.exit(f"cannot start: {outcome.failure}")
        self.device, self.target = found.groups()
        if self.device == "the emulator" and not options.rehearse:
            sys.exit("the driver is the emulator, whose time says nothing of a GPU's; use --rehearse")

    def is_chosen(self, name: str) -> bool:
        return not self.options.only or name in self.options.only

    def check_cases(self, what: str, indices: range, deadline: float) -> None:
        def check(index: int) -> Result:
            command = [sys.executable, "-m", "bench.gpu.check", self.target, index]
            late = time.monotonic() > deadline
            failure = "out of time" if late else watched(command, self.options.patience, deadline).failure
            if failure:
                print(f"FAILED {CASES[index]}: {failure}", flush=True)
            return {"case": str(CASES[index]), "failure": failure}

        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_AT_ONCE)) as pool:
            results = list(pool.map(check, [index for index in indices if self.is_chosen(CASES[index].program)]))
        self.checks += results
        print(f"{what}: {sum(not result['failure'] for result in results)} of {len(results)} right", flush=True)

    def contestants(self, index: int) -> list[Result]:
        results: list[Result] = []
        while time.monotonic() < self.deadline:
            command = [sys.executable, "-m", "bench.gpu.timing", self.target, index, len(results)]
            outcome = watched(
                command + ["rehearse"] * bool(self.options.rehearse), self.options.patience, self.deadline
            )
            lines = [json.loads(line) for line in outcome.output.splitlines() if line.startswith('{"name"')]
            results += [line for line in lines if len(line) > 1]
            if lines and len(lines[-1]) == 1:
                results.append(lines[-1] | {"failure": outcome.failure})
            elif outcome.failure and not results:
                return [{"name": "Heddle", "failure": f"could not set up: {outcome.failure}"}]
            else:
                break
        return results or [{"name": "Heddle", "failure": "out of time"}]

    def time_problems(self) -> None:
        if not importlib.util.find_spec("torch"):
            print("PyTorch is missing, so nothing is timed")
            self.timings += [] if self.options.rehearse else [{"name": "Heddle", "failure": "PyTorch is missing"}]
            return
        for index, problem in enumerate(PROBLEMS):
            if self.is_chosen(problem.name):
                sizes = problem.rehearsed if self.options.rehearse else problem.sizes
                print(f"\n{problem.name} {' x '.join(map(str, sizes))}")
                results = self.contestants(index)
                for result in results:
                    print(f"  {result['name']:28}{figures(result, results[0])}", flush=True)
                self.timings += [{"problem": problem.name, "sizes": sizes, **result} for result in results]
        print()


def figures(result: Result, heddle: Result) -> str:
    if result.get("failure"):
        return f"FAILED {result['failure'][-400:]}"
    if not (seconds := result["seconds"]):
        return "right; a rehearsal is not timed"
    flops = result["flops"]
    rate = f"{flops / seconds / 1e12:9.1f} TFLOP/s" if flops else f"{result['bytes'] / seconds / 1e9:9.0f} GB/s   "
    rivalled = result is not heddle and heddle.get("seconds")
    return f"{1e6 * seconds:10.1f} us {rate}" + (
        f"   Heddle is {seconds / rivalled:.2f} times as fast" if rivalled else ""
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help="only these programs and workloads")
    parser.add_argument("--rehearse", metavar="TARGET", help="do all but the timing, on the emulator")
    parser.add_argument("--seconds", type=float, default=450, help="for the whole run (default %(default)s)")
    parser.add_argument("--patience", type=float, default=45, help="before a step counts as hung (default %(default)s)")
    parser.add_argument("-o", dest="output", type=Path, default="results.json", help="default %(default)s")
    options = parser.parse_args()
    if unknown := set(options.only) - {case.program for case in CASES} - {problem.name for problem in PROBLEMS}:
        parser.error(f"no such program or workload: {', '.join(sorted(unknown))}")
    if options.rehearse:
        os.environ.update(LD_LIBRARY_PATH=str(EMULATOR), HEDDLE_EMU_TARGET=options.rehearse)

    session = Session(options)
    print(f"{session.device} ({session.target})", flush=True)
    try:
        session.check_cases("samples", range(len(SAMPLES)), session.start + SAMPLES_SHARE * options.seconds)
        session.time_problems()
        session.check_cases("acceptance programs", range(len(SAMPLES), len(CASES)), session.deadline)
    finally:
        results = {name: getattr(session, name) for name in ("device", "target", "checks", "timings")}
        options.output.write_text(json.dumps(results, indent=1) + "\n")
    ours = session.checks + [result for result in session.timings if result["name"] == "Heddle"]
    failed = sum(bool(result.get("failure")) for result in ours)
    print(f"{options.output} holds the results, after {time.monotonic() - session.start:.0f} s")
    print(f"{len(ours) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
