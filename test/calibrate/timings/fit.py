"""Takes one step of the fit: says by what factor each free figure of src/emu/timing/figures.c should change.

It never looks at the rows held back. The step is Gauss-Newton on the logarithms of the times. Large errors weigh
less, so that a kernel which the model misreads cannot drag the rest along, and a figure that the rows hardly
bear on stays where it is.
"""

import argparse
import re
from dataclasses import dataclass

import numpy as np

from .errors import Estimates, errors_of
from .estimates import estimate_row
from .rows import Row, held_back, read_rows, usual

QUICK = "effort=0.2"
TYPICAL_ERROR = 0.05
STIFFNESS = 0.05
STREAMS, PRODUCTS = "gpu-s|/add-|/sum_", "^(?!mainloop|gpu-s|.*/add-|.*/sum_)"


@dataclass(frozen=True)
class Free:
    """A figure with one value for each group of targets. Patterns say which rows it bears on."""

    name: str
    groups: tuple[str, ...]
    rows: str
    nudge: float = 1.2


FREE = [
    Free("block_cycles", ("sm_", "gfx"), STREAMS),
    Free("queue_ns", ("",), "^(?!mainloop)"),
    Free("write_cost", ("",), STREAMS, 1.1),
    Free("memory_share", ("sm_80", "sm_86", "sm_89", "gfx90a"), STREAMS, 0.95),
    Free("droop", ("sm_80", "sm_90a", "sm_100a", "gfx942", "gfx950"), PRODUCTS),
    Free("sustained_droop", ("",), PRODUCTS),
    Free("shadow_cost", ("sm_90a",), "attention"),
    Free("boost", ("sm_120a",), "", 1.05),
    Free("bulk_issue", ("sm_100a",), "mainloop"),
    Free("bulk_latency", ("sm_100a",), "mainloop", 1.5),
    Free("product_issue", ("sm_100a",), "mainloop"),
]


def estimate_all(rows: list[Row], figures: str = "") -> Estimates:
    outcomes = {row: estimate_row(row, f"{QUICK} {figures}") for row in rows}
    return {row: it.dispatches[0]["seconds"] for row, it in outcomes.items() if it and not it.failure}


def slopes(free: Free, base: Estimates) -> dict[str, list[float]]:
    """For each of the figure's values, how the logarithm of each row's time follows its own."""
    rows = [row for row in base if re.search(free.rows, str(row)) and row.target.startswith(free.groups)]
    moved = base | estimate_all(rows, f"{free.name}*={free.nudge}")
    return {
        f"{free.name} {group}": [
            row.target.startswith(group) * np.log(moved[row] / base[row]) / np.log(free.nudge) for row in base
        ]
        for group in free.groups
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="calibrate.timings.fit", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the figures whose name matches")
    pattern, rows = parser.parse_args().pattern, read_rows()
    held = held_back(rows)
    base = estimate_all([row for row in usual(rows) if row not in held])
    columns = {name: it for free in FREE if re.search(pattern, free.name) for name, it in slopes(free, base).items()}
    jacobian = np.array(list(columns.values())).T
    errors = np.log([seconds / row.seconds for row, seconds in base.items()])
    step = np.zeros(len(columns))
    for _ in range(20):
        weighted = jacobian.T / (1 + ((errors + jacobian @ step) / (2 * TYPICAL_ERROR)) ** 2)
        step = -np.linalg.solve(weighted @ jacobian + STIFFNESS * np.eye(len(step)), weighted @ errors)
    for name, factor in zip(columns, np.exp(step), strict=True):
        print(f"{name:26} x {factor:.3f}")
    expected = {row: base[row] * factor for row, factor in zip(base, np.exp(jacobian @ step), strict=True)}
    for label, estimates in ("now", base), ("expected", expected):
        print(f"{label}: rows, median, ninth decile, pairs ranked right:", *errors_of(estimates).cells(), sep="  ")


if __name__ == "__main__":
    main()
