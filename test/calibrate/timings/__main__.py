"""Estimates the kernels whose times are published, at their real sizes, and prints the errors for each GPU."""

import argparse
import os
import re
import sys
from dataclasses import replace

from peers.build import HAS_NVCC, built
from peers.mainloops import HOST, build_mainloops
from tables import table, update_page

from .errors import Estimates, error, errors_of
from .estimates import estimate_row
from .mainloops import spec_of
from .rows import Row, grouped, held_back, read_rows, usual, write_rows

PAGE = "docs/calibration.md"


def summary(estimates: Estimates, held: set[Row], by_source: bool) -> str:
    groups = grouped(estimates, lambda row: f"{row.target} {row.source}" if by_source else row.target)
    lines = []
    for name, rows in [*sorted(groups.items()), ("all", list(estimates))]:
        parts = ({row: estimates[row] for row in rows if (row in held) == is_held} for is_held in (False, True))
        lines.append([name, *(cell for part in parts for cell in (errors_of(part).cells() if part else [""] * 4))])
    figures = ["median", "ninth decile", "pairs ranked right"]
    return table(["GPU", "fitted", *figures, "held back", *figures], lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="calibrate.timings", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only rows whose SOURCE/TARGET/FAMILY/VARIANT matches")
    parser.add_argument("--fitted", action="store_true", help="leave out the rows held back, as a fit must")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take only every Nth row")
    parser.add_argument("--all", action="store_true", help="all of CUTLASS's configurations, not the sample")
    parser.add_argument("--no-build", action="store_true", help="skip those of them that are not compiled yet")
    parser.add_argument("--sources", action="store_true", help="give the errors for each source")
    parser.add_argument("--update", action="store_true", help=f"record the estimates, and rewrite the table of {PAGE}")
    return parser.parse_args()


def chosen_rows(rows: list[Row], options: argparse.Namespace) -> list[Row]:
    left_out = held_back(rows) if options.fitted else set()
    rows = [row for row in (rows if options.all else usual(rows)) if row not in left_out]
    return [row for row in rows if re.search(options.pattern, str(row))][:: options.every]


def main() -> int:
    options, rows = parse_arguments(), read_rows()
    chosen, held = chosen_rows(rows, options), held_back(rows)
    if HAS_NVCC and (specs := [spec_of(row) for row in chosen if row.source == "mainloop"]):
        built(HOST)
        build_mainloops([] if options.no_build else specs)

    fresh, failures = Estimates(), 0
    for row in chosen:
        if not (outcome := estimate_row(row, os.environ.get("HEDDLE_EMU_FIGURES", ""))):
            continue
        if outcome.failure:
            print(f"FAIL {row}: {outcome.failure.strip()}", flush=True)
            failures += 1
            continue
        (dispatch,) = outcome.dispatches
        fresh[row] = seconds = dispatch["seconds"]
        times = f"{row.seconds * 1e6:9.1f} us published {seconds * 1e6:9.1f} estimated {error(row, seconds):+7.1%}"
        print(f"{row!s:58} {times} {dispatch.get('limit', '')}{' (held back)' * (row in held)}", flush=True)

    recorded = {row: row.recorded for row in chosen if row.recorded and row not in fresh}
    if not (estimates := fresh | recorded):
        print("no row was estimated", file=sys.stderr)
        return 1
    print(f"\n{summary(estimates, held, options.sources)}\n")
    print(f"{len(fresh)} rows were estimated, {failures} failed, and {len(recorded)} keep their recorded estimate.")
    if tested := {row: seconds for row, seconds in estimates.items() if row in held}:
        print(f"The rows held back {'meet' if errors_of(tested).meets_targets else 'MISS'} the targets.")
    if options.update:
        rows = [replace(row, recorded=fresh.get(row, row.recorded)) for row in rows]
        write_rows(rows)
        update_page(PAGE, {"errors": summary({row: row.recorded for row in rows if row.recorded}, held, False)})
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
