"""Rebuilds the kernel of each timing that a GPU gave, and sets the emulator's estimate beside it."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..speed.estimates import Estimate, estimate_heddle, estimate_triton
from .contestants import source_of, triton_version
from .problems import problems

Timing = dict[str, Any]  # a line of timings.jsonl


def read_timings(paths: list[Path]) -> list[Timing]:
    """Only those that count."""
    lines = (json.loads(line) for path in paths for line in path.read_text().splitlines() if line.strip())
    return [line for line in lines if "seconds" in line]


def estimate_timing(timing: Timing) -> Estimate | None:
    """None if the kernel is not at hand: a library's, another Triton's, or one of a problem that has changed."""
    problem, target = problems(False).get(timing["problem"]), timing["target"]
    if not problem or not problem.aligned or problem.workload.sizes != timing["sizes"]:
        return None
    workload = problem.workload
    if timing["maker"] == "Heddle":
        constants = {name: value for name, value in timing["constants"].items() if name != "stages"}
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "kernel.tile")
            source.write_text(source_of(timing["kernel"], timing["constants"].get("stages")))
            return estimate_heddle(replace(workload, source=str(source), constants=constants), target)
    if timing["maker"] == "Triton" and timing["version"] == triton_version():
        for candidate in workload.candidates(target):
            if candidate.label == timing["label"]:
                return estimate_triton(workload, target, candidate, False)
    return None


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench.gpu.kept", description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, metavar="timings.jsonl")
    try:
        timings = read_timings(parser.parse_args().paths)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read the timings: {error}")
    errors = []
    for timing in timings:
        if (estimate := estimate_timing(timing)) and not estimate.failure:
            errors.append(estimate.seconds / timing["seconds"] - 1)
            times = (
                f"{1e6 * timing['seconds']:9.1f} us timed {1e6 * estimate.seconds:9.1f} estimated {errors[-1]:+7.1%}"
            )
            print(f"{times}  {timing['problem']} {timing['maker']} {timing['label']}".rstrip(), flush=True)
    summary = f", with a median error of {statistics.median(map(abs, errors)):.1%}" if errors else ""
    print(f"{len(errors)} of {len(timings)} timings were estimated{summary}")


if __name__ == "__main__":
    main()
