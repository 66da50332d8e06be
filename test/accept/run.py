#!/usr/bin/env python3
"""Runs the acceptance cases through `heddle run`, and compares each output with NumPy's answer."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from accept.cases import CASES
from targets import MAIN_TARGET, chosen_targets, schedules_of


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, epilog="HEDDLE_BUILD names the build folder.")
    cli.add_argument("programs", nargs="*", help="default: all")
    cli.add_argument("-t", "--targets", default=MAIN_TARGET, help="comma-separated, or all")
    cli.add_argument("--schedules", default="auto", help="comma-separated, or all that each target has")
    cli.add_argument("--on", default="emu", choices=["ref", "emu", "gpu"])
    cli.add_argument("--assemble", action="store_true", help="also compile each case to a binary")
    cli.add_argument("--seed", type=int, default=0, help="of the data and of the emulator's interleaving")
    cli.add_argument("-j", "--jobs", type=int, default=1)
    args = cli.parse_args()
    if unknown := set(args.programs) - {case.program for case in CASES}:
        cli.error(f"no such program: {', '.join(sorted(unknown))}")
    runs = [
        (case, target, schedule)
        for target in chosen_targets(args.targets)
        for schedule in (schedules_of(target) if args.schedules == "all" else args.schedules.split(","))
        for case in CASES
        if case.program in args.programs or not args.programs
    ]
    failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        faults = pool.map(lambda r: r[0].fault(args.on, r[1], r[2], args.seed, args.assemble), runs)
        for (case, target, schedule), fault in zip(runs, faults):
            if fault:
                failed += 1
                print(f"FAIL {case} {target} {schedule}: {fault}", flush=True)
    print(f"{len(runs) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
