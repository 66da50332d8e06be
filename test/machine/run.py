#!/usr/bin/env python3
"""Checks the machine code of every sample and test program, and of random programs."""

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from machine.subjects import Subject, random_subjects, written_subjects
from targets import MAIN_TARGET, chosen_targets


def faults_or_failure(subject: Subject) -> list[str]:
    try:
        return subject.faults()
    except (AssertionError, subprocess.SubprocessError) as error:
        return [f"cannot be checked: {str(error).strip()[:400]}"]


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, epilog="HEDDLE_BUILD names the build folder.")
    cli.add_argument("-t", "--targets", default=MAIN_TARGET, help="comma-separated, or all")
    cli.add_argument("--seed", type=int, default=0, help="of the first random program")
    cli.add_argument("-n", "--count", type=int, default=0, help="of random programs")
    cli.add_argument("-k", "--only", default="", help="only the programs whose description has this text")
    cli.add_argument("-j", "--jobs", type=int, default=1)
    args = cli.parse_args()
    targets = chosen_targets(args.targets)
    subjects = written_subjects(targets) + random_subjects(targets, range(args.seed, args.seed + args.count))
    subjects = [subject for subject in subjects if args.only in str(subject)]
    failed = 0
    with ThreadPoolExecutor(args.jobs) as pool:
        for subject, faults in zip(subjects, pool.map(faults_or_failure, subjects)):
            failed += bool(faults)
            if faults:
                print(f"FAIL {subject}: {len(faults)} faults", *faults[:3], sep="\n    ", flush=True)
    print(f"{len(subjects) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
