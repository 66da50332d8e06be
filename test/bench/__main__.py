"""Measures Heddle beside Triton and CUTLASS, with no GPU. docs/performance.md gives the method."""

import argparse
import re
import sys

from harness import ROOT

from .measure import HAS_NVCC, LISTINGS, Bench, Row
from .process import Failed
from .report import Report
from .scaling import measure_growth
from .workloads import TARGETS, WORKLOADS

PAGE = ROOT / "docs/performance.md"


def update_page(tables: dict[str, str]) -> None:
    """Each table follows a comment that names it."""
    page = PAGE.read_text()
    for name, text in tables.items():
        page = re.sub(rf"(?m)(?<=^<!-- {name} -->\n)(\|.*\n)*", text + "\n", page)
    PAGE.write_text(page)


def print_opcodes(row: Row) -> None:
    for build in [row.heddle, *row.peers]:
        if loop := build.code.hot_loop():
            print(f"  {build.name} {loop.census()}", file=sys.stderr)


def main() -> int:
    names = [*(workload.name for workload in WORKLOADS), *TARGETS, "growth"]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("only", nargs="*", metavar="NAME", help=f"any of: {' '.join(names)}")
    parser.add_argument("--runs", type=int, help="of each timed command; the median counts (default 5, or 1 if quick)")
    parser.add_argument("--quick", action="store_true", help="reuse the peers' figures, and list each loop's opcodes")
    parser.add_argument("--update", action="store_true", help=f"rewrite the tables of {PAGE.name}")
    options = parser.parse_args()
    only = set(options.only)
    if unknown := only - set(names):
        parser.error(f"no such kernel or target: {', '.join(sorted(unknown))}; choose from {' '.join(names)}")
    if options.update and (only or options.quick):
        parser.error("--update needs a whole run")

    if not HAS_NVCC:
        print("CUTLASS is left out, since nvcc is not on PATH", file=sys.stderr)
    bench = Bench(options.runs or (1 if options.quick else 5), options.quick)
    workloads = [w for w in WORKLOADS if w.name in only] or ([] if "growth" in only else WORKLOADS)
    targets = [target for target in TARGETS if target in only] or TARGETS
    rows, growth = [], []
    for workload in workloads:
        for target in targets:
            print(f"{workload.name} on {target}", file=sys.stderr)
            try:
                rows.append(bench.measure(workload, target))
            except Failed as failure:
                bench.failures.append(str(failure))
            else:
                if options.quick:
                    print_opcodes(rows[-1])
    try:
        growth = measure_growth(bench.runs) if "growth" in only or not (only or options.quick) else []
    except Failed as failure:
        bench.failures.append(str(failure))

    report = Report(rows, growth)
    print("\nWhere a cell has two figures, the first is Heddle's; times are wall, then CPU seconds.")
    print(*(f"\n{text}" for text in report.tables.values() if text.count("\n") > 1), "", sep="\n")
    print(*(f"missed: {miss}" for miss in report.misses), *(f"failed: {why}" for why in bench.failures), sep="\n")
    print(f"The machine code of each build is under {LISTINGS}.")
    if options.update and not bench.failures:
        update_page(report.tables)
    return bool(bench.failures)


if __name__ == "__main__":
    sys.exit(main())
