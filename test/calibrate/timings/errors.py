"""How far estimates lie from published times."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from .rows import Row, grouped

Estimates = dict[Row, float]  # seconds
# What the rows held back must meet.
MEDIAN, NINTH_DECILE, RANKED = 0.10, 0.25, 0.9
APART = 1.1  # Only times that differ by this factor are ranked.


def error(row: Row, seconds: float) -> float:
    return seconds / row.seconds - 1


@dataclass(frozen=True)
class Errors:
    rows: int
    median: float
    ninth_decile: float
    pairs: int
    ranked: int  # of those pairs

    @property
    def meets_targets(self) -> bool:
        return self.median <= MEDIAN and self.ninth_decile <= NINTH_DECILE and self.ranked >= RANKED * self.pairs

    def cells(self) -> list[str]:
        share = f"{self.ranked / self.pairs:.0%} of {self.pairs}" if self.pairs else ""
        return [str(self.rows), f"{self.median:.1%}", f"{self.ninth_decile:.1%}", share]


def errors_of(estimates: Estimates) -> Errors:
    """Only rivals are ranked: kernels that one source timed on one GPU and one problem."""
    rivals = grouped(estimates, lambda row: (row.source, row.target, row.problem)).values()
    pairs = [
        (fast, slow)
        for rows in rivals
        for fast, slow in combinations(sorted(rows, key=lambda row: row.seconds), 2)
        if slow.seconds >= APART * fast.seconds
    ]
    median, ninth = np.quantile([abs(error(*item)) for item in estimates.items()], [0.5, 0.9])
    return Errors(len(estimates), median, ninth, len(pairs), sum(estimates[a] < estimates[b] for a, b in pairs))
