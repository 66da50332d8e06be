"""Measures Heddle beside Triton and CUTLASS, with no GPU. docs/performance.md gives the method."""

import argparse
import sys

from peers.build import HAS_NVCC
from tables import update_page

from .measure import LISTINGS, Bench, Row
from .process import Failed
from .report import Report
from .scaling import Growth, measure_growth
from .speed.catalog import workloads
from .speed.estimates import clock, hold_contest
from .speed.report import best, cells, details, failures_in, speed_tables
from .workloads import TARGETS, WORKLOADS

PAGE = "docs/performance.md"
PARTS = ["speed", "code", "growth"]
SPEED_TARGETS = ["sm_90a", "sm_100a", "gfx950"]


def targets_in(only: set[str], usual: list[str]) -> list[str]:
    return [target for target in TARGETS if target in only] or usual


def estimate_speeds(only: set[str], quick: bool) -> tuple[dict[str, str], list[str]]:
    """The tables, and why a cell of them says that it fails."""
    names = only - {*PARTS, *TARGETS}
    chosen = [each for each in workloads() if not names or names & {each.name, each.family}]
    contests = []
    for target in targets_in(only, SPEED_TARGETS):
        for workload in chosen:
            contests.append(contest := hold_contest(workload, target, any_clock=quick))
            print(target, *cells(contest), sep=" | ", file=sys.stderr)
            print(details(contest) * quick, end="", file=sys.stderr)
    winners = (best(contest.triton + contest.cutlass) for contest in contests)
    if stale := sum(winner.clock != clock() for winner in winners if winner):
        print(f"{stale} of the best peers' estimates come from another version of the emulator", file=sys.stderr)
    return speed_tables(contests), [why for contest in contests for why in failures_in(contest)]


def print_opcodes(row: Row) -> None:
    for build in [row.heddle, *row.peers]:
        if loop := build.code.hot_loop():
            print(f"  {build.name} {loop.census()}", file=sys.stderr)


def measure_code(only: set[str], bench: Bench) -> list[Row]:
    names, rows = only - {*PARTS, *TARGETS}, []
    for workload in (each for each in WORKLOADS if not names or each.name in names):
        for target in targets_in(only, TARGETS):
            print(f"{workload.name} on {target}", file=sys.stderr)
            try:
                rows.append(bench.measure(workload, target))
            except Failed as failure:
                bench.failures.append(str(failure))
            else:
                if bench.quick:
                    print_opcodes(rows[-1])
    return rows


def parse_arguments() -> argparse.Namespace:
    speeds = workloads()
    names = [*dict.fromkeys([*PARTS, *TARGETS, *(each.family for each in speeds), *(each.name for each in WORKLOADS)])]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"a row of estimates, or any of: {' '.join(names)}")
    parser.add_argument("--runs", type=int, help="of each timed command; the median counts (default 5, or 1 if quick)")
    parser.add_argument("--quick", action="store_true", help="reuse the peers' figures, and give details")
    parser.add_argument("--update", action="store_true", help=f"rewrite those tables of {PAGE}")
    options = parser.parse_args()
    if unknown := set(options.only) - {*names, *(each.name for each in speeds)}:
        parser.error(f"no such kernel or target: {', '.join(sorted(unknown))}; choose from {' '.join(names)}")
    if options.update and (set(options.only) - set(PARTS) or options.quick):
        parser.error(f"--update needs a whole run of any of: {' '.join(PARTS)}")
    return options


def main() -> int:
    options = parse_arguments()
    only = set(options.only)
    parts = only & set(PARTS) or set(PARTS[:2] if only or options.quick else PARTS)
    if not HAS_NVCC:
        print("CUTLASS is left out, since nvcc is not on PATH", file=sys.stderr)
    bench = Bench(options.runs or (1 if options.quick else 5), options.quick)
    tables, failures = estimate_speeds(only, options.quick) if "speed" in parts else ({}, [])
    rows, growth = measure_code(only, bench) if "code" in parts else [], list[Growth]()
    try:
        growth = measure_growth(bench.runs) if "growth" in parts else []
    except Failed as failure:
        bench.failures.append(str(failure))

    report = Report(rows, growth)
    failures += bench.failures
    tables = {name: text for name, text in (tables | report.tables).items() if text.count("\n") > 1}
    print("\nThe times of kernels are estimates. Those of compiles are wall, then CPU seconds.")
    print("Where a cell has two figures, the first is Heddle's.")
    print(*(f"\n{text}" for text in tables.values()), "", sep="\n")
    print(*(f"missed: {miss}" for miss in report.misses), *(f"failed: {why}" for why in failures), sep="\n")
    if rows:
        print(f"The machine code of each build is under {LISTINGS}.")
    if options.update and not bench.failures:
        update_page(PAGE, tables)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
