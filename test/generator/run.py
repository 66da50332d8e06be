#!/usr/bin/env python3
"""Compares the emulator with the reference on random programs, and shrinks those that fail."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from generator.kernels import generate
from generator.shrink import shrink
from generator.trial import DEPTHS, Fault, Trial
from harness import BUILD
from targets import MAIN_TARGET, chosen_targets


def report(trial: Trial, fault: Fault, cut_down: bool) -> None:
    program, folder = generate(trial.seed), BUILD / "random" / f"{trial.seed}-{trial.target}"
    print(f"FAIL --seed {trial.seed} -t {trial.target} --schedule {trial.schedule}: {str(fault)[:400]}", flush=True)
    if cut_down:
        shrink(program, lambda: (now := trial.fault(program)) is not None and now.kind == fault.kind)
        print(f"{program.source()}{str(trial.fault(program))[:1000]}\nSaved in {folder}\n", flush=True)
    trial.save(program, folder)


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, epilog="HEDDLE_BUILD names the build folder.")
    cli.add_argument("--seed", type=int, default=0, help="of the first program; each later one takes the next")
    cli.add_argument("-n", "--count", type=int, default=1)
    cli.add_argument("-t", "--targets", default=MAIN_TARGET, help="comma-separated, or all; programs take turns")
    cli.add_argument("--schedule", help="default: one drawn for each program")
    cli.add_argument("--depth", choices=DEPTHS, default="emulate", help="how far to take each program")
    cli.add_argument("--no-shrink", action="store_true", help="save a failing program as it is")
    cli.add_argument("--print", action="store_true", help="only print the programs")
    cli.add_argument("-j", "--jobs", type=int, default=1)
    args = cli.parse_args()
    seeds = range(args.seed, args.seed + args.count)
    if args.print:
        print("\n".join(generate(seed).source() for seed in seeds), end="")
        return 0

    def attempt(trial: Trial) -> Fault | set[str]:
        return trial.outcome(generate(trial.seed))

    targets = chosen_targets(args.targets)
    trials = [Trial.drawn(seed, targets[seed % len(targets)], args.schedule, args.depth) for seed in seeds]
    reached: Counter[str] = Counter()
    failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for trial, outcome in zip(trials, (pool.map if args.jobs > 1 else map)(attempt, trials)):
            if isinstance(outcome, Fault):
                failed += 1
                report(trial, outcome, not args.no_shrink)
            else:
                reached.update(outcome)
    counts = ", ".join(f"{count} {schedule}" for schedule, count in sorted(reached.items()))
    print(f"{len(trials) - failed} agreed, {failed} failed; programs that reached each schedule: {counts or 'none'}")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
