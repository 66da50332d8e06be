"""Judges the scheduler's search: each workload's placement beside the best that any one hint gives, on the clock."""

import argparse
import re
import sys
from dataclasses import replace

from harness import HEDDLE, ROOT

from ..process import Failed, output_of
from .catalog import workloads
from .estimates import estimate_heddle
from .workload import Workload

HINTS = {"schedule": "static temporal", "warps": "4 8 16", "stages": "1 2 3 4 6", "cluster": "1 2"}
ALLOWED = 1.05


def scheduled(workload: Workload, target: str) -> str | None:
    """The IR, without its record of the placement; or None if the hint cannot be met."""
    try:
        text = output_of([HEDDLE, ROOT / workload.source, *workload.options(target), "--emit=schedule"])
    except Failed:
        return None
    return re.sub(r'placement = ".*?"', "", text)


def sweep(workload: Workload, target: str) -> dict[str, float]:
    """Seconds by hint. A hint that gives the same code as an earlier one is left out."""
    seconds: dict[str, float] = {}
    seen: set[str | None] = {None}
    for hint in ["", *(f"{name}={value}" for name, values in HINTS.items() for value in values.split())]:
        hinted = replace(workload, placement=hint)
        if (code := scheduled(hinted, target)) not in seen:
            seen.add(code)
            if not (found := estimate_heddle(hinted, target)).failure:
                seconds[hint] = found.seconds
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(prog="hints", description=__doc__)
    parser.add_argument("names", nargs="*", help="rows of `make bench`, or their programs (default: all)")
    parser.add_argument("-t", "--target", default="sm_90a")
    options = parser.parse_args()
    misses = 0
    for workload in workloads():
        if options.names and not {workload.name, workload.family} & set(options.names):
            continue
        seconds = sweep(workload, options.target)
        if "" not in seconds:
            print(f"{workload.name}: no estimate")
            continue
        best = min(seconds, key=seconds.__getitem__)
        ratio = seconds[""] / seconds[best]
        misses += ratio > ALLOWED
        found = f"{ratio:.2f} times that with {best}" if best else f"the best of {len(seconds)}"
        print(f"{workload.name}: {seconds[''] * 1e6:.1f} us, {found}", flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
