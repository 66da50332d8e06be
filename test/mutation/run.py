#!/usr/bin/env python3
"""Plants each fault of synchronization in some scheduled kernels, and counts who notices."""

import argparse
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from mutation.mutants import mutants_of
from mutation.subjects import SEEDS, SUBJECTS, VERDICTS


def main() -> int:
    cli = argparse.ArgumentParser(description=__doc__, epilog="HEDDLE_BUILD names the build folder.")
    cli.add_argument("pattern", nargs="?", default="", help="of the kernels' names")
    cli.add_argument("-j", "--jobs", type=int, default=1)
    cli.add_argument(
        "--seeds", type=int, default=SEEDS, help="of the emulator, for each mutant that passes the checker"
    )
    args = cli.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    with ThreadPoolExecutor(args.jobs) as pool:
        for subject in (s for s in SUBJECTS if re.search(args.pattern, str(s))):
            assert subject.verdict(subject.ir, args.seeds) == "harmless", f"{subject} fails with no mutation"
            mutants = mutants_of(subject.ir)
            verdicts = pool.map(subject.verdict, (m.text for m in mutants), repeat(args.seeds))
            for mutant, verdict in zip(mutants, verdicts):
                counts[mutant.kind, verdict] += 1
                if verdict != "checker":
                    print(f"{verdict:9}{subject}: {mutant}", flush=True)
    print(f"\n{'':8}" + "".join(f"{verdict:>10}" for verdict in VERDICTS))
    for kind in sorted({kind for kind, _ in counts}):
        print(f"{kind:8}" + "".join(f"{counts[kind, verdict]:10}" for verdict in VERDICTS))
    return 0


if __name__ == "__main__":
    sys.exit(main())
